"""The Plan: every derived setting, frozen. None marks a value that could not be worked out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any

from clearance.graphs import GraphMode
from clearance.values import short_list

BLOCK_SIZE = 16  # tokens in a block of our engine's cache


@dataclass(frozen=True)
class Graphs:
    mode: GraphMode | None = None
    capture_sizes: tuple[int, ...] | None = None  # in tokens, ascending; empty under NONE


@dataclass(frozen=True, kw_only=True)
class Group:
    """The pods of a replica that spans nodes. Only the leader serves HTTP."""

    size: int
    leader_argv: tuple[str, ...]  # all that follows `serve`
    worker_argv: tuple[str, ...]
    port: int  # on the leader: workers meet there, and it is open for as long as its engine runs
    ip_variable: str  # in which each pod must be told its own address


@dataclass(frozen=True, kw_only=True)
class Drafter:
    method: str | None = None
    num_tokens: int | None = None
    model: str | None = None  # None for ngram, and for mtp, whose layer is in the target's checkpoint
    quantization: str | None = None  # of its own weights, as the Plan's
    prompt_lookup_min: int | None = None  # the ngram window
    prompt_lookup_max: int | None = None
    graphs: Graphs = Graphs()


@dataclass(frozen=True, kw_only=True)
class Encoder:
    cudagraph: bool = False
    token_budgets: tuple[int, ...] | None = ()  # encoder output tokens, a graph each; empty without graphs
    max_items_per_batch: int | None = None
    tp_mode: str = "weights"  # or "data": whole images are shared out among the ranks
    limit_per_prompt: Mapping[str, int] = field(default_factory=dict)  # by modality


@dataclass(frozen=True, kw_only=True)
class Lora:
    """The room that our engine keeps for adapters."""

    max_loras: int  # slots beside the weights, and so the most adapters in a batch
    max_cpu_loras: int  # adapters that need not be read from their files again
    max_rank: int | None = None
    dtype: str | None = None


@dataclass(frozen=True)
class Dense:
    """A layer that follows the pooling, with its weights in a folder of the model's."""

    folder: str
    in_features: int
    out_features: int
    bias: bool
    activation: str


@dataclass(frozen=True, kw_only=True)
class Pooling:
    """How our engine makes one vector of a text, for a model that does not generate."""

    task: str  # "embed", or "classify" for a cross-encoder, whose vector is the score of a pair
    causal: bool  # false for an encoder, which has no KV cache
    modes: tuple[str, ...] | None = None  # in sentence-transformers' names; their vectors are joined
    dense: tuple[Dense, ...] = ()
    width: int | None = None
    dimensions: int | None = None  # how much of the width a reply has, unless its request says
    allowed_dimensions: tuple[int, ...] | None = None  # None allows any
    activation: str | None = None  # the last step: "normalize", or a score's function
    use_activation: bool | None = None  # unless a request says
    lower_case: bool = False
    prompt: str = ""  # goes before every text

    def refuses_dimensions(self, asked: int) -> str | None:
        """Why a vector cannot be cut to this length, if it cannot."""
        allowed = self.allowed_dimensions
        if self.task != "embed":
            return "a cross-encoder's score has no dimensions"
        if not 1 <= asked <= (self.width or 0):
            return f"dimensions must be 1 to {self.width}, not {asked}"
        if allowed is not None and asked not in (*allowed, self.width):
            return f"the model's config allows the dimensions {short_list(sorted({*allowed, self.width or 0}))}"
        return None


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Bytes on one GPU, or in one rank on a CPU."""

    device_bytes: int | None = None
    budget_bytes: int | None = None  # the part that the engine may use
    weights_bytes: int | None = None
    overhead_bytes: int | None = None  # activations, graphs and the runtime
    estimated_cache_bytes: int | None = None
    measured_cache_bytes: int | None = None  # only our engine, once it has started, knows this
    kv_bytes_per_token: int | None = None
    kv_blocks: int | None = None  # for requests; our engine adds one spare block for padded rows
    kv_tokens: int | None = None
    state_bytes_per_slot: int | None = None  # recurrent layers only
    state_slots: int | None = None  # for requests; our engine adds one spare slot for padded rows
    request_bytes: int | None = None  # of the cache, for one request of the full context
    full_requests: int | None = None  # how many of those the cache holds at once


@dataclass(frozen=True, kw_only=True)
class Plan:
    engine: str
    version: str | None = None
    accelerator: str | None = None
    dtype: str | None = None
    quantization: str | None = None  # int8, int4 or the checkpoint's own method; also None for floating point
    kv_cache_dtype: str | None = None
    max_model_len: int | None = None
    max_num_seqs: int | None = None
    max_num_batched_tokens: int | None = None
    attention_backend: str | None = None
    tensor_parallel_size: int | None = None
    block_size: int | None = None
    enable_prefix_caching: bool | None = None
    async_scheduling: bool | None = None  # decided for our engine only
    gpu_memory_utilization: float | None = None
    attention_boundaries: tuple[int, ...] | None = None  # the sizes of windows, chunks and top-k, in tokens
    graphs: Graphs = Graphs()
    drafter: Drafter | None = None
    encoder: Encoder | None = None
    pooling: Pooling | None = None
    lora: Lora | None = None  # only for our engine
    memory: Memory = Memory()

    @property
    def has_cache(self) -> bool:
        return self.pooling is None or self.pooling.causal

    def to_json(self) -> dict[str, Any]:
        """The form of `clearance check -o json`, `status.plan` and `GET /plan`."""
        return {_camel(item.name): _plain(getattr(self, item.name)) for item in fields(self)}


@dataclass(frozen=True)
class EngineGraphs(Graphs):
    mode: GraphMode = GraphMode.NONE
    capture_sizes: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EngineDrafter(Drafter):
    method: str
    num_tokens: int
    graphs: EngineGraphs = EngineGraphs()


@dataclass(frozen=True, kw_only=True)
class EngineEncoder(Encoder):
    token_budgets: tuple[int, ...] = ()
    max_items_per_batch: int = 1


@dataclass(frozen=True, kw_only=True)
class EngineLora(Lora):
    max_rank: int
    dtype: str


@dataclass(frozen=True, kw_only=True)
class EnginePlan(Plan):
    """A Plan with nothing unknown, which our engine obeys. Only `memory` waits for a measurement."""

    engine: str = "clearance"
    accelerator: str
    dtype: str
    kv_cache_dtype: str
    max_model_len: int
    max_num_seqs: int
    max_num_batched_tokens: int
    attention_backend: str
    tensor_parallel_size: int = 1
    block_size: int = BLOCK_SIZE
    enable_prefix_caching: bool = True
    async_scheduling: bool = False
    gpu_memory_utilization: float = 0.9
    graphs: EngineGraphs = EngineGraphs()
    drafter: EngineDrafter | None = None
    encoder: EngineEncoder | None = None
    lora: EngineLora | None = None

    @property
    def query_len(self) -> int:
        """Tokens that a request takes in a decode step."""
        return self.drafter.num_tokens + 1 if self.drafter else 1


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {_camel(item.name): _plain(getattr(value, item.name)) for item in fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    return list(map(_plain, value)) if isinstance(value, tuple) else value
