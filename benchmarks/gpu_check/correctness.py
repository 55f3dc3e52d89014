"""The whole engine beside transformers, on tiny random checkpoints. It needs no test runner."""

import importlib.util
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu_check import features
from benchmarks.gpu_check.cases import Cases
from benchmarks.gpu_check.features import COMMON
from benchmarks.gpu_check.report import PASSED, Row
from benchmarks.gpu_check.workloads import SAMPLING, Workload
from clearance_runtime import LLM, SamplingParams
from tests.runtime.checkpoints import (
    assert_matches,
    generate,
    open_engine,
    random_prompts,
    reference_logits,
    save_tiny,
)
from tests.runtime.models.tiny import TINY
from tests.runtime.models.windowed import WINDOWED

Save = Callable[[Path], Any]

MODES = ("NONE", "FULL_AND_PIECEWISE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY")
PROMPTS = random_prompts(3, 60, 17)
_QWEN3: Save = partial(save_tiny, model_type="qwen3", head_dim=24, max_position_embeddings=96)


def _generates(save: Save, folder: Path, mode: str | None = None, **keywords: Any) -> None:
    model, settings = save(folder), COMMON | keywords
    with closing(open_engine(folder, mode, **settings)) as engine:
        results = generate(engine, PROMPTS, 12, stagger=2)
    if settings["dtype"] == "float32":
        assert_matches(model, PROMPTS, results)
    for prompt, (tokens, logits) in zip(PROMPTS, results, strict=True):
        expected = reference_logits(model, prompt, tokens)
        error = float((logits - expected).norm() / expected.norm())
        if not error < max(10 * torch.finfo(getattr(torch, str(settings["dtype"]))).eps, 1e-3):
            raise AssertionError(f"the logits are {error:.3g} of their length from transformers'")


def _async_changes_no_token(folder: Path, drafts: bool) -> None:
    """Greedy, since the two runs batch differently, and a GPU's sums then round differently."""
    _QWEN3(folder)
    draft = {"method": "draft_model", "model": str(folder), "num_speculative_tokens": 2}
    settings = COMMON | ({"speculative_config": draft} if drafts else {})
    prompts = [{"prompt_token_ids": prompt} for prompt in 3 * PROMPTS]
    params = SamplingParams(temperature=0, repetition_penalty=1.3, stop_token_ids=list(range(12)), max_tokens=24)
    replies = []
    for ahead in (False, True):
        with LLM(folder, skip_tokenizer_init=True, max_num_seqs=4, async_scheduling=ahead, **settings) as llm:
            replies.append([each.outputs[0].token_ids for each in llm.generate(prompts, params, use_tqdm=False)])
    torch.testing.assert_close(replies[1], replies[0])


def _samples_among_the_likeliest(folder: Path) -> None:
    model = _QWEN3(folder)
    params = SamplingParams(n=4, seed=1, max_tokens=12, **dict[str, Any](SAMPLING, top_k=3))
    with LLM(folder, skip_tokenizer_init=True, max_num_seqs=4, **COMMON) as llm:
        [result] = llm.generate({"prompt_token_ids": PROMPTS[0]}, params, use_tqdm=False)
    ranks: set[int] = set()
    for output in result.outputs:
        logits = reference_logits(model, PROMPTS[0], output.token_ids)
        ranks.update((logits > logits.gather(1, torch.tensor(output.token_ids)[:, None])).sum(1).tolist())
    if ranks != {0, 1, 2}:
        raise AssertionError(f"top_k=3 drew tokens of the ranks {sorted(ranks)}")


def _case(name: str, check: Callable[[Path], None], scratch: Path) -> list[Row]:
    if name in features.TOWERS and not importlib.util.find_spec("PIL"):
        return [Row(name, "not run, as it needs Pillow")]
    check(Path(tempfile.mkdtemp(dir=scratch)))
    return [Row(name, PASSED)]


def cases(work: Workload, folder: Path) -> Cases:
    checks: dict[str, Callable[[Path], None]] = {
        f"Qwen3 in mode {mode}": partial(_generates, _QWEN3, mode=mode) for mode in MODES
    }
    checks |= {
        "async scheduling": partial(_async_changes_no_token, drafts=False),
        "async scheduling with drafts": partial(_async_changes_no_token, drafts=True),
        "sampling": _samples_among_the_likeliest,
        **{f"Qwen3 in {dtype}": partial(_generates, _QWEN3, dtype=dtype) for dtype in ("bfloat16", "float16")},
        **{name: partial(_generates, save) for name, save in (TINY | WINDOWED).items()},
        "LoRA adapters": features.adapters,
        **{f"embeddings in {dtype}": partial(features.embeddings, dtype=dtype) for dtype in ("float32", "bfloat16")},
        "reranking": features.reranking,
        **features.TOWERS,
    }
    return {name: partial(_case, name, check, folder) for name, check in checks.items()}
