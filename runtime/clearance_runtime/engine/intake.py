"""From a job to the engine's sequences."""

import weakref
from dataclasses import replace

from clearance_runtime.engine.job import Job
from clearance_runtime.sampling.decoding import Decoding
from clearance_runtime.sampling.grammar import mask_of
from clearance_runtime.sampling.grammar_compiler import CompiledGrammar, GrammarCompiler, PendingGrammar, Vocabulary
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import ImageItem, PromptImages


class Intake:
    def __init__(self, vocab_size: int, eos_token_ids: frozenset[int], vocabulary: Vocabulary | None) -> None:
        self._vocab_size = vocab_size
        self._eos_token_ids = eos_token_ids
        self._grammars = GrammarCompiler(vocabulary, vocab_size, eos_token_ids) if vocabulary else None
        self._image_items: weakref.WeakValueDictionary[str, ImageItem] = weakref.WeakValueDictionary()

    def start_grammar(self, job: Job) -> PendingGrammar | None:
        if job.grammar is None:
            return None
        assert self._grammars is not None  # a server with no tokenizer has refused the request
        return self._grammars.start(job.grammar)

    def sequences(self, job: Job, compiled: CompiledGrammar | None) -> list[Sequence]:
        """One for each seed of each prompt."""
        params = job.params
        allowed = mask_of(params.allowed_token_ids, self._vocab_size) if params.allowed_token_ids else None
        thoughts = {prompt.thought for prompt in job.prompts}
        grammars = {thought: compiled.grammar(thought) for thought in thoughts} if compiled else {}
        sequences = []
        decoding: Decoding | None = None
        for prompt in job.prompts:
            tokens, images = prompt.token_ids, prompt.images and self._shared(prompt.images)
            unscored = range(0 if params.prompt_logprobs is None else len(tokens) - 1)
            for seed in prompt.seeds:
                grammar = grammars[prompt.thought].copy() if grammars else None
                if decoding is None:
                    decoding = Decoding(
                        params, tokens, seed=seed, eos_token_ids=self._eos_token_ids, grammar=grammar, allowed=allowed
                    )
                else:
                    decoding = decoding.sibling(tokens, seed, grammar)
                sequence = Sequence(list(tokens), prompt.max_tokens, decoding, images, job.cache_salt, unscored)
                sequence.adapter, sequence.second_text = job.adapter, prompt.second_text
                sequences.append(sequence)
        return sequences

    def _shared(self, images: PromptImages) -> PromptImages:
        """Requests for the same image share its pixels, though each has sent its own."""
        return replace(images, items={key: self._image_items.setdefault(key, it) for key, it in images.items.items()})
