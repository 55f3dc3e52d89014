"""Clearance's inference engine."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clearance_runtime.embedding import PoolingParams
    from clearance_runtime.llm import LLM
    from clearance_runtime.lora_request import LoRARequest
    from clearance_runtime.outputs import CompletionOutput, RequestOutput
    from clearance_runtime.sampling.params import SamplingParams, StructuredOutputsParams

__all__ = [
    "LLM",
    "CompletionOutput",
    "LoRARequest",
    "PoolingParams",
    "RequestOutput",
    "SamplingParams",
    "StructuredOutputsParams",
]

# Imported on first use, so that importing one module of the package does not load torch.
_MODULES = {
    "LLM": "llm",
    "LoRARequest": "lora_request",
    "PoolingParams": "embedding",
    "CompletionOutput": "outputs",
    "RequestOutput": "outputs",
    "SamplingParams": "sampling.params",
    "StructuredOutputsParams": "sampling.params",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
