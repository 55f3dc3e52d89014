"""How a caller of `LLM` names an adapter, as with vLLM's class of the same name."""

import os
from dataclasses import dataclass

from clearance_runtime.errors import RequestError


@dataclass(frozen=True)
class LoRARequest:
    lora_name: str
    lora_int_id: int
    lora_path: str | os.PathLike[str]  # a folder, or a hub id
    base_model_name: str | None = None  # only a label
    load_inplace: bool = False  # read its files again

    def __post_init__(self) -> None:
        if self.lora_int_id < 1:
            raise RequestError(f"lora_int_id must be above 0, not {self.lora_int_id}", "lora_request")
        if not self.lora_path:
            raise RequestError("lora_path cannot be empty", "lora_request")
