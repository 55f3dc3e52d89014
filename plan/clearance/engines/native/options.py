"""The settings of our engine that need no deciding. Everything that does is in the Plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from clearance.inputs import adapters
from clearance.inputs.adapters import Adapter
from clearance.inputs.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Options:
    model: str  # as it was typed
    revision: str | None = None
    draft_revision: str | None = None
    download_dir: str | None = None
    load_format: str = "auto"
    hf_overrides: Mapping[str, Any] = field(default_factory=dict)
    num_gpu_blocks_override: int | None = None
    kv_cache_memory_bytes: int | None = None
    seed: int | None = None
    lora_modules: tuple[Adapter, ...] = ()  # the engine numbers them from 1

    tokenizer: str | None = None
    tokenizer_revision: str | None = None
    skip_tokenizer_init: bool = False
    chat_template: str | None = None
    default_chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    response_role: str = "assistant"
    generation_config: str = "auto"
    override_generation_config: Mapping[str, Any] = field(default_factory=dict)
    max_logprobs: int = 20
    enable_auto_tool_choice: bool = False
    tool_call_parser: str | None = None
    reasoning_parser: str | None = None
    mm_processor_kwargs: Mapping[str, Any] = field(default_factory=dict)
    allowed_media_domains: tuple[str, ...] = ()
    enable_prompt_tokens_details: bool = False
    enable_force_include_usage: bool = False

    host: str | None = None
    port: int = 8000
    served_model_name: tuple[str, ...] = ()
    api_key: tuple[str, ...] = field(default=(), repr=False)
    root_path: str | None = None
    allowed_origins: tuple[str, ...] = ("*",)
    ssl_keyfile: str | None = None
    ssl_certfile: str | None = None
    max_num_queued_reqs: int | None = None
    shutdown_timeout: float = 30.0
    uvicorn_log_level: str = "info"
    disable_uvicorn_access_log: bool = False
    disable_log_stats: bool = False

    @classmethod
    def from_settings(cls, model: str, settings: Settings, env: Mapping[str, str]) -> "Options":
        values: dict[str, Any] = {"model": model, "draft_revision": settings.get("speculative_config.revision")}
        if env.get("VLLM_API_KEY"):
            values["api_key"] = (env["VLLM_API_KEY"],)
        for option in fields(cls):
            value = settings.section(option.name) or settings.get(option.name)
            if value is not None:
                values[option.name] = tuple(value) if isinstance(value, list) else value
        values[adapters.KEY] = adapters.every(settings)
        return cls(**values)
