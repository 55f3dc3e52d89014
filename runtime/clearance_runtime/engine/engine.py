"""The step loop: schedule, run, sample, draft. One thread drives it.

With async scheduling a step's tokens are read only once the next step has been queued, which takes them from the
device. That step is sampled after the reading, so stops, grammars and penalties see what they would see without it.
"""

import os
import time
from collections import abc
from itertools import compress
from typing import Any, cast

import torch
from torch import Tensor

from clearance.launch import Launch
from clearance_kernels.op import Backend, use_backend
from clearance_runtime.engine.adapters import Adapters
from clearance_runtime.engine.drafting import ModelDrafting, NgramDrafting
from clearance_runtime.engine.pooling import WholeTexts, pooling_step
from clearance_runtime.engine.prompts import encode_images, score_prompts
from clearance_runtime.engine.scheduler import Scheduler
from clearance_runtime.engine.startup import Survey, named_failures, start, survey_keywords, take_survey
from clearance_runtime.engine.stats import Stats
from clearance_runtime.errors import RequestError
from clearance_runtime.sampling.sampler import Drawn, Sampler
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import Step, placeholder

MASK_POLL_SECONDS = 0.001


class Engine:
    def __init__(self, survey: Survey) -> None:
        with named_failures():
            started = start(survey)
        self.survey, self.options = survey, survey.launch.options
        self.ranks, self.startup_seconds = started.ranks, started.seconds
        self.plan, self.findings = started.decision.plan, started.decision.findings
        self.vocab_size = self.ranks.worker.vocab_size
        self.device = self.ranks.worker.device.where
        captured = self.plan.graphs.capture_sizes or (self.plan.encoder and self.plan.encoder.token_budgets)
        self.verified = True if captured else None  # a mismatch has already raised
        self.stats = Stats()
        self.scheduler = (Scheduler if self.plan.has_cache else WholeTexts)(self.plan, self.stats)
        self.adapters = Adapters(survey, self.ranks, self.scheduler.adapter_slots)
        self.sampler = Sampler(self.plan.max_num_seqs, self.ranks.worker.sampled_vocab_size, self.device)
        self._ngrams: NgramDrafting | None = None
        self._drafting: ModelDrafting | None = None
        if (drafter := self.plan.drafter) and drafter.method == "ngram":
            self._ngrams = NgramDrafting(drafter)
        elif drafter:
            self._drafting = ModelDrafting(drafter, self.plan, self.ranks, self.stats)
        self._may_score = False  # whether a running prompt wants its logprobs
        self._in_flight: tuple[list[Sequence], Drawn] | None = None

    @classmethod
    def from_args(cls, argv: abc.Sequence[str]) -> "Engine":
        with named_failures():
            return cls(take_survey(Launch.from_argv(argv, env=os.environ)))

    @classmethod
    def from_kwargs(cls, model: str, **keywords: Any) -> "Engine":
        return cls(survey_keywords(model, **keywords))

    @property
    def num_running(self) -> int:
        return len(self.scheduler.running)

    @property
    def num_waiting(self) -> int:
        return len(self.scheduler.waiting)

    @property
    def kv_usage(self) -> float:
        pool = self.scheduler.pool
        return 1 - pool.num_free / pool.num_blocks if pool.num_blocks else 0.0

    def has_work(self) -> bool:
        return bool(self.scheduler.running or self.scheduler.waiting or self._in_flight)

    def add(self, sequence: Sequence) -> None:
        tokens, limit = sequence.tokens, self.plan.max_model_len
        if not tokens:
            raise RequestError("the prompt is empty", "prompt")
        if len(tokens) + (self.plan.pooling is None) > limit:
            raise RequestError(f"the prompt's {len(tokens)} tokens leave no room in a context of {limit}", "prompt")
        if min(tokens) < 0 or max(tokens) >= self.vocab_size:
            raise RequestError(f"token ids must lie between 0 and {self.vocab_size - 1}", "prompt")
        if sequence.adapter:
            self.adapters.require(sequence.adapter)
        self.scheduler.add(sequence)

    def abort(self, sequence: Sequence) -> None:
        sequence.finish_reason = sequence.finish_reason or "abort"
        self.scheduler.remove(sequence)

    def reset_prefix_cache(self) -> None:
        self.scheduler.pool.forget_prefixes()

    def close(self) -> None:
        self.ranks.close()

    def step(self) -> list[Sequence]:
        """Returns the sequences that gained tokens, which with async scheduling are those of the step before."""
        if self.plan.pooling:
            return pooling_step(self.scheduler, self.ranks, self.stats)
        with torch.inference_mode(), use_backend(cast(Backend, self.plan.attention_backend)):
            sequences, step = self.scheduler.schedule()
            self.stats.last_step_tokens = len(step.tokens)
            logits = self._execute(sequences, step) if sequences else None
            changed = self._read()
            if sequences:
                if now := self._sample_and_draft(sequences, step, logits):
                    changed = list(dict.fromkeys(changed + now)) if changed else now
            elif self.scheduler.running and not changed:  # all are waiting for the masks of slow grammars
                time.sleep(MASK_POLL_SECONDS)
            return changed

    def _execute(self, sequences: list[Sequence], step: Step) -> Tensor | None:
        worker = self.ranks.worker
        for sequence in sequences[len(sequences) - len(step.begun) :]:
            self.sampler.begin(sequence)
            self._may_score |= bool(sequence.unscored)
        if step.begun:
            self.adapters.load_placed()
        if step.images:
            encode_images(self.ranks, self.stats, sequences, step)
        if worker.carried is not None and min(step.tokens) < 0:
            step.num_carried = len(worker.carried)
        executed: tuple[Tensor | None, str] = self.ranks.call("execute", step)
        logits, mode = executed
        self.stats.steps[mode] += 1
        if self._may_score:
            score_prompts(self.ranks, sequences, step)
            self._may_score = any(sequence.unscored for sequence in self.scheduler.running)
        return logits

    def _sample_and_draft(self, sequences: list[Sequence], step: Step, logits: Tensor | None) -> list[Sequence]:
        worker, changed = self.ranks.worker, []
        if logits is not None:
            sampling = list(compress(sequences, step.num_logits))
            drawn = self.sampler.sample(logits, sampling)
            self._in_flight = sampling, drawn
            # How many drafts stand decides the next positions, and a model drafts from the sampled token.
            if self.plan.async_scheduling and not self._drafting and len(logits) == len(sampling):
                worker.carried = drawn.tokens
                self._leave_in_flight(sampling)
            else:
                changed = self._read()
        if self._ngrams:
            self._ngrams.propose(sequences, step)
        elif self._drafting:
            worker.carried = self._drafting.propose(sequences, step)
            if not self.plan.async_scheduling:
                self._read()
        return changed

    def _leave_in_flight(self, sequences: list[Sequence]) -> None:
        for index, sequence in enumerate(sequences):
            sequence.in_flight = (placeholder(index),)
            if len(sequence.tokens) + 1 >= sequence.max_length:  # its last token, whichever that is
                self.scheduler.remove(sequence)

    def _read(self) -> list[Sequence]:
        """Wait for what the last step left on the device, and give each sequence its part."""
        self.ranks.worker.carried = None
        if self._drafting:
            self._drafting.read()
        if self._in_flight is None:
            return []
        (sequences, drawn), self._in_flight = self._in_flight, None
        changed, verified = [], drawn.verifies_drafts
        for sequence, sampled in zip(sequences, drawn.read(), strict=True):
            sequence.in_flight = ()
            if sequence.finish_reason:  # it stopped or was aborted after this step had been scheduled
                continue
            changed.append(sequence)
            tokens, reason = sequence.tokens, None
            for token in sampled:
                tokens.append(token)
                reason = sequence.decoding.accept(sequence)
                if reason or len(tokens) >= sequence.max_length:
                    reason = sequence.finish_reason = reason or "length"
                    break
            if verified and sequence.draft:
                self.stats.count_draft(len(sequence.draft), accepted=len(sampled) - 1)
                self.scheduler.settle_draft(sequence, len(sampled) - 1)
            if reason:
                self.scheduler.remove(sequence)
        return changed
