"""The architectures as a GPU would run them: Triton's kernels under CUDA graphs' stand-in, fake devices, two ranks."""

from contextlib import closing

import pytest

from clearance_kernels.gpu.graph import CudaCapturer
from clearance_runtime import LLM, SamplingParams
from clearance_runtime.devices.device import Device
from tests.kernels.gpu.stand_in import StandInDriver
from tests.runtime.checkpoints import assert_matches, generate, open_engine, random_prompts
from tests.runtime.formats.quantise import quantise
from tests.runtime.gpu.fake_gpu import fake_gpu
from tests.runtime.models.tiny import TINY, WITH_MTP

AS_PUBLISHED = {"llama4": "compressed-channels", "deepseek_v32": "blocks-32", "qwen3_5_moe": "blocks-32"}
MTP = {"method": "mtp", "num_speculative_tokens": 1}
# The interpreter is slow: one layer of each kind, and boundaries that a few tokens pass.
SMALLEST = {
    "llama4": {
        "num_hidden_layers": 2,
        "no_rope_layers": [1, 0],
        "moe_layers": [0],
        "attention_chunk_size": 2,
        "floor_scale": 2,
    },
    "deepseek_v32": {"num_hidden_layers": 1, "first_k_dense_replace": 0, "index_topk": 3},
    "qwen3_5_moe": {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]},
}


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_fp8_models_replay_full_graphs_of_triton_kernels(tmp_path, name, monkeypatch):
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    TINY[name](tmp_path, **SMALLEST[name])
    model = quantise(tmp_path, tmp_path, AS_PUBLISHED[name], weights_only=True)
    engine = open_engine(tmp_path, "FULL", (4,), attention_backend="TRITON", max_num_seqs=2, max_model_len=32)
    prompts = random_prompts(4, 2)
    assert_matches(model, prompts, generate(engine, prompts, 2, stagger=1))
    assert engine.verified and set(engine.stats.steps) == {"full"}


@pytest.mark.parametrize("name", AS_PUBLISHED)
def test_a_step_in_bfloat16_keeps_to_the_device(tiny, tmp_path, name):
    quantise(tiny(name)[0], tmp_path, AS_PUBLISHED[name])
    settings = {"load_format": "dummy", "dtype": "bfloat16", "enforce_eager": True, "max_num_seqs": 2}
    with fake_gpu() as gpu:
        llm = LLM(tmp_path, skip_tokenizer_init=True, **settings)
        gpu.waits.clear()
        llm.generate([[1] * 20], SamplingParams(max_tokens=2, temperature=0), use_tqdm=False)
    assert gpu.waits == ["event"] * 2


@pytest.mark.parametrize(("name", "backend"), [("llama4", "CPU"), ("deepseek_v32", "TORCH"), ("qwen3_5_moe", "TORCH")])
def test_two_ranks_give_what_one_gives(tiny, tmp_path, name, backend):
    """The ranks' shares cut through the blocks of FP8 scales."""
    model = quantise(tiny(name)[0], tmp_path, AS_PUBLISHED[name])
    prompts = random_prompts(50, 3)
    settings = {"attention_backend": backend, "speculative_config": MTP if name in WITH_MTP else None}
    drafts = []
    for ranks in (1, 2):
        with closing(open_engine(tmp_path, sizes=(2, 4), tensor_parallel_size=ranks, **settings)) as engine:
            drafts.append(note_drafts(engine))
            assert_matches(model, prompts, generate(engine, prompts, 6, stagger=1))
    assert drafts[0] == drafts[1] and any(map(any, drafts[0])) == (name in WITH_MTP)


def note_drafts(engine):
    """Verification would hide a drafter that is wrong."""
    worker, noted = engine.ranks.worker, []

    def noting(standing, wanted, propose=worker.propose):
        drafts, modes = propose(standing, wanted)
        noted.append([] if drafts is None else drafts.tolist())
        return drafts, modes

    worker.propose = noting
    return noted


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "changes"), [("deepseek_v32", {"index_topk": 12}), ("qwen3_5_moe", {})])
def test_prompts_in_shared_tiles_and_chunks_beside_drafts(tmp_path, name, changes, monkeypatch):
    monkeypatch.setattr(Device, "capturer", lambda device: CudaCapturer(StandInDriver()))
    model = TINY[name](tmp_path, **SMALLEST[name] | changes)
    settings = {"max_num_seqs": 2, "max_model_len": 32, "speculative_config": MTP}
    engine = open_engine(tmp_path, "FULL", (22,), attention_backend="TRITON", **settings)
    prompts = random_prompts(3, 19)
    results = generate(engine, prompts, 3, stagger=1)
    assert_matches(model, prompts, [(tokens, logits[: len(tokens)]) for tokens, logits in results])
    assert engine.verified and set(engine.stats.steps) == {"full"}
