"""The MTP layers against transformers' module, and the delta net's state when drafts are rejected."""

from dataclasses import replace

import pytest
import torch

from clearance_runtime.runner.inputs import InputBuffers
from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts
from tests.runtime.models.tiny import TOP_K, WITH_MTP, load_mtp


def mtp(tokens=2, **more):
    return {"method": "mtp", "num_speculative_tokens": tokens, **more}


@torch.no_grad()
def reference_drafts(model, module, tokens, count):
    """The logits of `count` drafts after `tokens`. Each further draft reads the module's own last hidden state."""
    tokens = torch.tensor([tokens])
    hidden, following, logits = model.model(tokens[:, :-1]).last_hidden_state, tokens[:, 1:], []
    for _ in range(count):
        positions = torch.arange(1, following.shape[1] + 1)[None]
        last = module.forward_layer(0, hidden, positions, None, input_ids=following)[:, -1:]
        logits.append(module.shared_head(last)[0, 0])
        hidden, following = torch.cat((hidden, last), 1), torch.cat((following, logits[-1].argmax().view(1, 1)), 1)
    return torch.stack(logits)


@pytest.mark.parametrize("drafter_mode", ["eager", "full"])
@pytest.mark.parametrize("name", WITH_MTP)
def test_the_drafters_logits_match_transformers_mtp_module(tiny, name, drafter_mode, monkeypatch):
    folder, model = tiny(name)
    speculation = mtp(enforce_eager=drafter_mode == "eager")
    engine = open_engine(folder, "FULL", (3, 24), speculative_config=speculation, max_num_batched_tokens=24)
    drafter, contexts, logits = engine.ranks.worker.drafter, [], []

    def noting_context(step, outputs, standing, wanted, propose=drafter.propose):
        contexts.extend(step.starts[place] + len(standing[place]) for place in wanted)
        return propose(step, outputs, standing, wanted)

    def noting_logits(hidden, compute=drafter.model.logits):
        logits.append(compute(hidden))
        return logits[-1]

    monkeypatch.setattr(drafter, "propose", noting_context)
    monkeypatch.setattr(drafter.model, "logits", noting_logits)
    prompts = random_prompts(4 * TOP_K + 1)
    results = generate(engine, prompts, 7)
    assert_matches(model, prompts, results)
    assert (set(engine.stats.steps), set(engine.stats.drafter_steps)) == ({"full"}, {drafter_mode})

    assert len(contexts) >= 3
    module, tokens = load_mtp(folder), prompts[0] + results[0][0]
    expected = torch.cat([reference_drafts(model, module, tokens[:length], 2) for length in contexts])
    torch.testing.assert_close(torch.cat(logits), expected, atol=2e-4, rtol=2e-4)


def test_the_drafters_indexer_refuses_attention_metadata(tiny, monkeypatch):
    engine = open_engine(tiny("deepseek_v32")[0], "NONE", speculative_config=mtp())
    inputs = engine.ranks.worker.drafter.runner.inputs

    def mixed_up(shape):
        batch = InputBuffers.batch(inputs, shape)
        return replace(batch, indexer=batch.attention)

    monkeypatch.setattr(inputs, "batch", mixed_up)
    with pytest.raises(TypeError, match="takes IndexerMetadata, not AttentionMetadata"):
        generate(engine, random_prompts(5), 4)


@pytest.mark.parametrize(
    ("name", "backend", "mode"),
    [("qwen3_5", "CPU", "FULL"), ("qwen3_5", "TORCH", "NONE"), ("deepseek_v32", "CPU", "FULL_AND_PIECEWISE")],
)
def test_rejected_drafts_leave_no_trace(tiny, name, backend, mode, monkeypatch):
    """The drafts are right up to a point that moves, so a step keeps none, some or all of them."""
    folder, model = tiny(name)
    prompts = random_prompts(34, 4)
    plain = generate(open_engine(folder, "NONE"), prompts, 28)
    engine = open_engine(folder, mode, (4, 8, 32), attention_backend=backend, speculative_config=mtp(3))
    # By position: the shorter request ends before the output of the longer one begins.
    truth = {
        at: token
        for prompt, (output, _) in zip(prompts, plain, strict=True)
        for at, token in enumerate(output, len(prompt))
    }
    steps = iter(range(1000))

    def partly_right(step, outputs, standing, wanted):
        drafts, number = [], next(steps)
        for place in wanted:
            first, right = step.starts[place] + len(standing[place]), (number + place) % 4
            drafts.append([truth.get(first + ahead, 0) if ahead != right else 0 for ahead in range(3)])
        return torch.tensor(drafts, dtype=torch.int32) if drafts else None, []

    monkeypatch.setattr(engine.ranks.worker.drafter, "propose", partly_right)
    assert_matches(model, prompts, generate(engine, prompts, 24))
    accepted = engine.stats.accepted_per_position
    assert engine.stats.drafts > accepted[0] > accepted[1] > accepted[2] > 0
