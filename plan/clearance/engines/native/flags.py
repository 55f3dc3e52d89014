"""The flags of `clearance serve`, in vLLM's spellings. Any other flag is refused."""

from clearance.engines.native.architectures.llama4 import MAX_TILES
from clearance.engines.native.lora_flags import LORA_ABSENCES, LORA_FLAGS
from clearance.flags.table import Absence, Flag, FlagTable, switch

_DTYPES = ("auto", "half", "float16", "bfloat16", "float", "float32")
TOOL_PARSERS = (
    *("hermes", "pythonic", "llama4_pythonic", "llama3_json", "llama4_json", "mistral"),
    *("qwen3_coder", "qwen3_xml", "deepseek_v3", "deepseek_v31", "deepseek_v32"),
)

# Each flag with its line of --help.
FLAGS = (
    (Flag("--model"), "the model, if it is not the first argument"),
    (Flag("--revision"), "a branch, tag or commit on the hub"),
    (Flag("--config"), "a YAML file of flags; the command line wins"),
    (Flag("--download-dir"), "where hub models are kept, instead of the Hugging Face cache"),
    (
        Flag("--load-format", choices=("auto", "hf", "safetensors", "gguf", "dummy")),
        "safetensors loads no pickle; dummy makes random weights, for benchmarks",
    ),
    (Flag("--config-format", choices=("auto", "hf")), "always config.json"),
    (Flag("--model-impl", choices=("auto",)), "always the engine's own code"),
    (switch("--trust-remote-code"), "changes nothing: a model's own code never runs"),
    (Flag("--runner", choices=("auto", "generate", "pooling")), "pooling embeds or scores, and generates nothing"),
    (
        Flag("--task", choices=("auto", "generate", "embed", "embedding", "classify", "score")),
        "the older form of --runner and --convert",
    ),
    (Flag("--convert", choices=("auto", "none", "embed", "classify")), "embed pools any model's last layer"),
    (Flag("--pooler-config", "json"), "how a text becomes a vector, in place of the model's own settings"),
    (Flag("--override-pooler-config", "json"), "its older name"),
    (Flag("--hf-overrides", "json"), "values that replace those in config.json"),
    (Flag("--dtype", choices=_DTYPES), "the type of the weights"),
    (Flag("--quantization", also=["-q"]), "int8 or int4, to quantise a 16-bit checkpoint as it loads"),
    (Flag("--kv-cache-dtype"), "auto; float16 or bfloat16 on a CPU; fp8 on a GPU"),
    (Flag("--max-model-len", "length"), "the longest context, such as 16K, or auto for what fits"),
    (Flag("--max-num-seqs", "int", ge=1), "the most requests in a step"),
    (Flag("--max-num-batched-tokens", "size", ge=1), "the most tokens in a step"),
    (Flag("--attention-backend"), "CPU, TRITON or TORCH"),
    (Flag("--tensor-parallel-size", "int", ["-tp"], ge=1, le=1024), "ranks that share each layer"),
    (Flag("--pipeline-parallel-size", "int", ["-pp"], ge=1), "1 only"),
    (Flag("--data-parallel-size", "int", ["-dp"], ge=1), "1 only"),
    (switch("--enable-expert-parallel"), "off only"),
    (Flag("--distributed-executor-backend", choices=("mp",)), "each rank is a process on this machine"),
    (Flag("--disable-custom-all-reduce", "switch"), "always so: ranks use torch's collectives"),
    (switch("--async-scheduling"), "queue each step while the last one runs (on by default on a GPU)"),
    (Flag("--swap-space", "float", ge=0), "changes nothing: a preempted request is computed again"),
    (
        Flag("--gpu-memory-utilization", "float", gt=0, le=1),
        "the share of each GPU's memory, or of the memory limit, to use",
    ),
    (Flag("--kv-cache-memory-bytes", "size", ge=1), "the cache's size on each rank, instead of what is left"),
    (Flag("--num-gpu-blocks-override", "int", ge=1), "the cache's size in blocks of 16 tokens, on a CPU too"),
    (Flag("--block-size", "int", choices=("16",)), "tokens in a cache block"),
    (switch("--enable-prefix-caching"), "reuse the blocks of a prompt's known beginning (on by default)"),
    (Flag("--enable-chunked-prefill", "switch"), "always on"),
    (switch("--enforce-eager"), "capture no graphs"),
    (Flag("--compilation-config", "json", ["-cc"]), "the graph mode, capture sizes and encoder graphs"),
    (Flag("--cudagraph-capture-sizes", "int", nargs="+"), "the sizes to capture, in tokens"),
    (Flag("--max-cudagraph-capture-size", "int"), "the largest size to capture"),
    (Flag("--speculative-config", "json", ["-sc"]), "the method, draft tokens and draft model"),
    *LORA_FLAGS,
    (Flag("--limit-mm-per-prompt", "json"), 'the most images in a request, such as {"image": 4}'),
    (Flag("--mm-processor-kwargs", "json"), "how images are resized and split"),
    (switch("--language-model-only"), "load no vision encoder"),
    (Flag("--mm-encoder-tp-mode", choices=("weights", "data")), "data shares whole images out among the ranks"),
    (Flag("--allowed-media-domains", nargs="+"), "the hosts that images may be fetched from"),
    (Flag("--seed", "int", ge=0), "the seed of requests that bring none"),
    (Flag("--tokenizer"), "a tokenizer other than the model's"),
    (Flag("--tokenizer-revision"), "its revision"),
    (Flag("--tokenizer-mode", choices=("auto", "hf")), "the checkpoint's own tokenizer"),
    (switch("--skip-tokenizer-init"), "take and return token ids only"),
    (Flag("--chat-template"), "a template, or the path of one"),
    (Flag("--default-chat-template-kwargs", "json"), "values for the template, unless a request gives its own"),
    (Flag("--response-role"), "the role of a reply"),
    (Flag("--generation-config"), "where sampling defaults come from: auto, vllm, or a folder"),
    (Flag("--override-generation-config", "json"), "sampling defaults that replace those"),
    (Flag("--max-logprobs", "int", ge=-1), "the most log probabilities that a request may ask for"),
    (switch("--enable-auto-tool-choice"), "let the model decide to call tools"),
    (Flag("--tool-call-parser", choices=TOOL_PARSERS), "how it writes tool calls"),
    (Flag("--reasoning-parser", choices=("deepseek_r1", "qwen3")), "how it marks its reasoning"),
    (switch("--enable-prompt-tokens-details"), "report cached tokens in the usage"),
    (switch("--enable-force-include-usage"), "report the usage in every stream"),
    (Flag("--host"), "the address to listen on"),
    (Flag("--port", "int", ge=0, le=65535), "the port to listen on"),
    (Flag("--served-model-name", nargs="+"), "the model's names in the API"),
    (Flag("--api-key", nargs="+"), "the keys that clients may send; also VLLM_API_KEY"),
    (Flag("--root-path"), "the path prefix behind a proxy"),
    (Flag("--allowed-origins", "json"), "a JSON list of the origins that browsers may call from"),
    (Flag("--ssl-keyfile"), "the key for TLS"),
    (Flag("--ssl-certfile"), "the certificate for TLS"),
    (Flag("--max-num-queued-reqs", "int", ge=1), "requests beyond this many get a 429"),
    (Flag("--shutdown-timeout", "float", ge=0), "seconds that running requests get after SIGTERM"),
    (Flag("--uvicorn-log-level", choices=("critical", "error", "warning", "info", "debug", "trace")), "of the server"),
    (switch("--disable-uvicorn-access-log"), "log no line for each request"),
    (Flag("--disable-log-stats", "switch"), "log no throughput"),
    (Flag("--disable-log-requests", "switch", ["--no-enable-log-requests"]), "always so: prompts are never logged"),
)


def _pooler_keys(name: str) -> tuple[Flag, ...]:
    return (
        Flag(name, "object"),
        Flag(f"{name}.task", choices=("embed", "classify")),
        *(Flag(f"{name}.{key}", choices=("CLS", "MEAN", "LAST")) for key in ("pooling_type", "seq_pooling_type")),
        *(Flag(f"{name}.{key}", "switch") for key in ("use_activation", "normalize", "activation")),
        Flag(f"{name}.dimensions", "int", ge=1),
    )


KEYS = (
    *_pooler_keys("pooler_config"),
    *_pooler_keys("override_pooler_config"),
    Flag("compilation_config", "object"),
    Flag("compilation_config.cudagraph_mode", "any"),
    Flag("compilation_config.cudagraph_capture_sizes", "ints"),
    Flag("compilation_config.max_cudagraph_capture_size", "int"),
    Flag("compilation_config.cudagraph_mm_encoder", "switch"),
    Flag("compilation_config.encoder_cudagraph_token_budgets", "ints"),
    Flag("compilation_config.encoder_cudagraph_max_vision_items_per_batch", "int"),
    Flag("compilation_config.encoder_cudagraph_max_images_per_batch", "int"),
    Flag("mm_processor_kwargs", "object"),
    Flag("mm_processor_kwargs.size", "any"),
    Flag("mm_processor_kwargs.do_image_splitting", "switch"),
    Flag("mm_processor_kwargs.min_pixels", "int", ge=1),
    Flag("mm_processor_kwargs.max_pixels", "int", ge=1),
    Flag("mm_processor_kwargs.max_patches", "int", ge=1, le=MAX_TILES),
    Flag("mm_processor_kwargs.resize_to_max_canvas", "switch"),
    Flag("speculative_config", "object"),
    Flag("speculative_config.method"),
    Flag("speculative_config.model"),
    Flag("speculative_config.revision"),
    Flag("speculative_config.quantization"),
    Flag("speculative_config.num_speculative_tokens", "int"),
    Flag("speculative_config.prompt_lookup_min", "int"),
    Flag("speculative_config.prompt_lookup_max", "int"),
    Flag("speculative_config.enforce_eager", "switch"),
)

_NO_COMPILER = Absence(": it records graphs without torch.compile", "remove it, and choose with cudagraph_mode")
_ABSENCES = {
    "--no-enable-chunked-prefill": Absence(": it always chunks long prompts", "remove it"),
    "--optimization-level": _NO_COMPILER,
    "compilation_config.mode": _NO_COMPILER,
    "compilation_config.level": _NO_COMPILER,
    **LORA_ABSENCES,
}

TABLE = FlagTable("Clearance's engine", (flag for flag, _ in FLAGS), KEYS, explain=_ABSENCES.get)


def usage() -> str:
    lines = [
        "usage: clearance serve MODEL [FLAG...]",
        "",
        "Serve a hub model, a folder or a GGUF file. Flags are spelt as in vLLM.",
        "",
    ]
    for flag, text in FLAGS:
        choices = f" ({', '.join(flag.choices)})" if flag.choices else ""
        lines.append(f"  {', '.join([flag.name, *flag.also]):<32} {text}{choices}")
    for section in ("compilation_config", "speculative_config", "mm_processor_kwargs", "pooler_config"):
        keys = [key.name.partition(".")[2] for key in KEYS if key.name.startswith(f"{section}.")]
        lines += ["", f"Keys of --{section.replace('_', '-')}:", *(f"  {key}" for key in keys)]
    return "\n".join(lines)
