"""What only some prompts need in a step: features for their images, and their own logprobs."""

from clearance_runtime.engine.startup import Ranks
from clearance_runtime.engine.stats import Stats
from clearance_runtime.sampling.decoding import decoding_of
from clearance_runtime.sampling.logprobs import score
from clearance_runtime.sequence import Sequence
from clearance_runtime.step import ImageItem, Step

SCORED_ROWS = 32  # a prompt's logits are formed this many at a time, since each is as wide as the vocabulary


def encode_images(ranks: Ranks, stats: Stats, sequences: list[Sequence], step: Step) -> None:
    """Before the step. Only the pixels of items that are not cached go to the ranks."""
    encoder = ranks.worker.encoder
    assert encoder is not None
    items: dict[str, ImageItem] = {}
    begun = 0
    for place, placed in step.images.items():
        images = sequences[place].images
        assert images is not None
        items |= {image.key: images.items[image.key] for image in placed}
        begun += sum(image.start >= step.starts[place] or step.rows[place] in step.begun for image in placed)
    new = {key: item for key, item in items.items() if key not in encoder.features}
    stats.encoder["cache_hits"] += max(begun - len(new), 0)
    stats.encoder.update(ranks.call("encode", list(items), new))


def score_prompts(ranks: Ranks, sequences: list[Sequence], step: Step) -> None:
    """After the step, add to the logprobs of the prompts that ask for them. This waits for the device."""
    for sequence, start, length, offset in zip(sequences, step.starts, step.lengths, step.offsets(), strict=False):
        while positions := range(sequence.unscored.start, min(sequence.unscored.stop, start + length))[:SCORED_ROWS]:
            logits = ranks.call("logits_at", [offset + at - start for at in positions])
            following = [sequence.tokens[at + 1] for at in positions]
            decoding = decoding_of(sequence)
            decoding.prompt_logprobs += score(logits, following, decoding.params.prompt_logprobs or 0)
            sequence.unscored = sequence.unscored[len(positions) :]
