"""The releases in which vLLM behaves in each way that the prediction depends on, read from the wheels' source."""

from dataclasses import dataclass
from functools import cache

Numbers = tuple[int, ...]


@cache
def numbers(version: str) -> Numbers:
    return tuple(int(part) for part in version.split("."))


@dataclass(frozen=True)
class Span:
    since: str = "0"
    before: str = "999"

    def covers(self, version: Numbers) -> bool:
        return numbers(self.since) <= version < numbers(self.before)


# The command line
MODEL_FLAG = Span("0.11.1")
DOTTED_O_IS_CC = Span("0.12.0", "0.13.0")
CONFIG_MAPPINGS = Span("0.16.0")
SERVED_NAME_NEEDS_MODEL_FIRST = Span("0.17.0")
SIZES_IN_JSON = Span("0.20.0")
DASHED_SPECULATIVE_KEYS = Span("0.26.0")
CONFIG_FALSE = Span("0.28.0")
LOG_OUTPUTS_NEEDS_REQUESTS = Span("0.11.0")
CUSTOM_OPS_ARE_CHECKED = Span("0.11.0")
V0_FALLBACK = Span(before="0.11.0")
V0_SWITCH_FAILS = Span("0.11.0", "0.11.1")
CONNECTOR_REFUSES_EXPANDABLE = Span("0.21.0")
SLEEP_REFUSES_EXPANDABLE = Span(before="0.20.1")  # gone by 0.21.0; the patch releases were not read
INVARIANCE_NEEDS_BACKEND = Span("0.13.0", "0.20.0")
VISION_HEADS_MUST_DIVIDE = Span(before="0.26.0")  # later, some encoders are copied instead

# Graph modes
PIECEWISE_BY_DEFAULT = Span(before="0.11.0")
CONVERT_IMPLIES_POOLING = Span("0.22.0")
POOLING_LOWERS_MODE = Span("0.11.1")  # before, it only changed the default
EMPTY_SPLITTING_LOWERS_MODE = Span("0.11.1")  # before, it turned PIECEWISE into FULL
PARTITION_KEEPS_MODE = Span("0.11.0", "0.13.0")
CONTEXT_PARALLEL_IS_PIECEWISE = Span("0.11.1", "0.13.0")
OPTIMIZATION_LEVELS = Span("0.12.0")
ENCODER_DECODER_DECODE_ONLY = Span("0.13.0")
DEEPEP_IS_EAGER = Span("0.11.0")
LAYERWISE_CONNECTOR_IS_PIECEWISE = Span("0.17.0")
COMPILE_DISABLE_VARIABLE = Span("0.20.0")
SEQUENCE_PARALLEL_THRESHOLD = Span("0.17.0")
SEQUENCE_PARALLEL_ON_BLACKWELL = Span("0.21.0")
SEQUENCE_PARALLEL_IS_FULL = Span("0.20.0", "0.32.0")
BREAKABLE_GRAPHS = Span("0.22.0")
DYNAMIC_SPECULATION_IS_PIECEWISE = Span("0.24.0", "0.34.0")
UNCOMPILED_KEEPS_DECODE = Span("0.30.0")
UNLIMITED_OCR_2 = Span("0.34.0")
STOCK_COMPILE_IS_EAGER = Span("0.32.0")

# Capture sizes
SINGLE_SIZE_FLAG = Span(before="0.11.1")  # --cuda-graph-sizes
GPT_OSS_992 = Span("0.11.0", "0.11.1")
ROUNDS_SIZES = Span("0.11.1", "0.34.0")
ROUNDS_TO_TENSOR_SIZE = Span("0.11.1", "0.11.2")  # even without sequence parallelism
ROUNDING_CAN_FAIL = Span("0.12.0")
ROUNDS_UNDER_FULL = Span("0.20.0")
V2_SKIPS_ROUNDING = Span("0.25.0")
DRAFT_TOKENS_RAISE_MAXIMUM = Span("0.13.0")
CAPTURES_TOKEN_BUDGET = Span("0.20.1")
BLACKWELL_MAXIMUM = Span("0.28.0")
CAPTURES_SPECULATIVE_BATCHES = Span("0.29.0")
CAPTURES_SEQUENCE_LIMIT = Span("0.31.0")
SPLIT_SIZES = Span("0.34.0")
STATE_BLOCKS_CAP_SIZES = Span("0.18.0", "0.20.0")
STATE_BLOCKS_LIMIT_SEQUENCES = Span("0.20.0")

# The second model runner

V2_REFUSES_METHODS = Span("0.21.0")
V2_FOR_QUANTISED_MODELS = Span("0.24.0")
V2_FOR_DENSE_MODELS = Span("0.25.0")
V2_FOR_ALL_MODELS = Span("0.29.0")
V2_ONLY = Span("0.34.0")
V2_METHODS = {
    "eagle": Span(),
    "eagle3": Span(),
    "mtp": Span(),
    "dflash": Span("0.24.0"),
    "dspark": Span("0.25.0"),
    "extract_hidden_states": Span("0.29.0"),
    "dfly": Span("0.30.0"),
    "draft_model": Span("0.31.0"),
    "ngram": Span("0.32.0"),
    "ngram_gpu": Span("0.32.0"),
}
# Settings that send a model back to the first runner.
V2_LACKS = {
    "enable_prompt_embeds": Span(before="0.29.0"),
    "enable_dbo": Span(before="0.30.0"),
    "kv_sharing_fast_prefill": Span(before="0.30.0"),
    "logits_processors": Span(before="0.31.0"),
    "enable_elastic_ep": Span("0.24.0", "0.32.0"),
}

# Attention
BACKENDS_VALIDATE = Span("0.11.1")
CHUNKED_ATTENTION_IS_NEVER = Span("0.11.0")
BACKEND_NAMED_AUTO = Span("0.18.0")
MLA_BLOCK_SIZE_IS_CHECKED = Span("0.18.0")  # before, it was overwritten
SPARSE_FP8_IS_REWRITTEN = Span(before="0.18.0")
GEMMA4_TAKES_FLASH_ATTENTION = Span("0.24.0")
GEMMA4_IMAGE_PREFIX = Span("0.20.0")
TEXT_ONLY_HAS_NO_PREFIX = Span("0.27.0")
FLASH_ATTENTION_4_IS_ALWAYS = Span("0.33.0")
# Where FlashInfer captures uniform batches of several tokens.
FLASHINFER_BATCHES_ON = {
    7: Span("0.33.0"),
    8: Span("0.33.0"),
    9: Span("0.30.0"),
    10: Span("0.11.1"),
    12: Span("0.28.0"),
}
FLASHINFER_BATCHES_ON_10_3 = Span("0.13.0")
FLASHINFER_CONTEXT_PARALLEL_IS_SINGLE = Span("0.30.0")
TRITON_CHECKS_FP8 = Span("0.24.0")  # before, its e4m3 kernels failed to compile on the same GPUs
DEEPSEEK_V4_ON_SM120 = Span("0.24.0")
BLOCK_OF_64 = Span("0.34.0")

# Types and quantisation
KV_DTYPE_MUST_MATCH = Span("0.33.0")
DEEPSEEK_V4_NEEDS_NAMED_FP8 = Span("0.20.0", "0.30.0")
DEEPSEEK_V4_FLASHINFER_IS_EXEMPT = Span("0.24.0")
MODELOPT_NAMES_KV_DTYPE = Span("0.14.0")
MODELOPT_FP8_ON_AMPERE = Span("0.27.0")
MODELOPT_MIXED_ON_TURING = Span("0.24.0")
NVFP4_ON_TURING = Span("0.14.0")
GROUPS_MUST_STAY_WHOLE = Span(before="0.22.0")  # later kernels were not read
FP8_ON_TURING = Span("0.14.0")
PLAIN_KERNELS_NEED_FLOAT16 = {"awq": Span(before="0.24.0"), "gptq": Span(before="0.22.0")}
FUSED_OUTPUTS_ARE_EXEMPT = Span("0.14.0")
FINER_EXPERT_BLOCKS = Span("0.29.0")
EXPERT_SHARDS_ARE_PADDED = Span("0.30.0")  # for some named MoE backends

# Context, batches and memory
YARN_IS_SCALED = Span(before="0.30.0")
ALWAYS_CHUNKS = Span(before="0.11.1")
BUDGET_IS_CAPPED = Span("0.11.1")
PARTIAL_PREFILLS_REFUSED = Span("0.11.0")
LONG_PREFILL_WITHIN_CONTEXT = Span("0.27.0")
BATCHED_EXPERTS_BUDGET = Span("0.20.0")
BUDGET_FITS_LARGEST_ITEM = Span("0.22.0")
LARGEST_GPU_BUDGET = Span("0.28.0")
GB10_IS_SMALL = Span("0.33.0")
UTILIZATION_92 = Span("0.20.0")
EXTENSIBLE_CACHE = Span("0.34.0")

# Hybrid models
HYBRID_PREFIX_CACHING = Span("0.11.1")
HYBRID_PREFIX_CACHING_BY_DEFAULT = Span("0.28.0")  # and always in align mode
ALIGN_MODE = Span("0.15.0")
ALIGN_NEEDS_CHUNKS = Span("0.15.0", "0.35.0")
ALIGN_REFUSES_SPECULATION = Span("0.15.0", "0.17.0")
ALIGN_BLOCK_WITHIN_BUDGET = Span("0.15.0", "0.27.0")

# The manager that keeps several kinds of cache
MANAGER_IS_NEEDED = Span("0.11.0")  # by hybrid models; before, they could fall back to the V0 engine
EVENTS_TURN_MANAGER_OFF = Span(before="0.20.0")
ANY_CONNECTOR_TURNS_MANAGER_OFF = Span(before="0.22.0")
OFFLOADING_REFUSES_MANAGER = Span("0.14.0", "0.21.0")
CONNECTORS_WITH_MANAGER = {
    "NixlConnector": Span("0.18.0"),
    "SimpleCPUOffloadConnector": Span("0.19.0"),
    "MooncakeConnector": Span("0.20.0"),
    "OffloadingConnector": Span("0.21.0"),
}

# Speculation
DRAFT_MODELS = Span("0.15.0")
DRAFT_NEEDS_TARGET_TENSOR_SIZE = Span("0.15.0", "0.34.0")
DRAFT_REFUSES_MULTIMODAL_TARGET = Span("0.15.0", "0.21.0")
DRAFT_REFUSES_MROPE = Span("0.15.0", "0.34.0")
DRAFT_INHERITS_PIPELINE = Span(before="0.30.0")
DRAFT_LIMITS_CONTEXT = Span("0.33.0")
DRAFT_IN_SUBFOLDER = Span("0.34.0")
DRAFTER_FOLLOWS_TARGET = Span("0.11.1")
DRAFTER_FOLLOWS_MIXED_MODE = Span("0.15.0")
DEEPSEEK_V32_DRAFTER_IS_EAGER = Span("0.11.0", "0.29.0")
MTP_IS_INFERRED = Span(before="0.11.0")
MTP_NEEDS_LAYERS = Span(before="0.34.0")  # later, the configuration is built all the same
SUFFIX_NEEDS_ARCTIC = Span("0.11.1", "0.34.0")
ASYNC_REFUSES_SPECULATION = Span(before="0.11.1")
ASYNC_REFUSES_HOST_DRAFTERS = Span("0.11.1", "0.33.0")
ASYNC_REFUSES_PIPELINE = Span(before="0.15.0")
LORA_NEEDS_DRAFT_BUDGET = Span("0.11.1")
DRAFT_SLOTS_PER_SEQUENCE = Span("0.17.0", "0.28.0")
DRAFT_SLOTS_ARE_CHECKED = Span("0.20.0")
LOOKAHEAD_SLOTS = Span("0.33.0")
METHOD_OPTIONS = Span("0.34.0")

# Encoder graphs
ENCODER_BUDGET_FITS_CONTEXT = Span("0.20.0")
ENCODER_LIMITS_ARE_CHECKED = Span("0.22.0")
ENCODER_GRAPHS_REFUSE_TEXT_ONLY = Span("0.29.0")
ENCODER_FINE_BUDGETS = Span("0.34.0")
ENCODER_GRAPHS_UNDER_NONE = Span("0.34.0")
