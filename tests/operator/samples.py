"""A small model, and InferenceServices for it."""

MODEL = "tests/tiny-llama"
COMMIT = "c0ffee" + "0" * 34
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "max_position_embeddings": 2048,
    "vocab_size": 1024,
    "rms_norm_eps": 1e-5,
    "hidden_act": "silu",
    "torch_dtype": "bfloat16",
}
# About 26 GB of weights: too much for an L4, easy for an H100.
LARGE_MODEL = "tests/large-llama"
LARGE_CONFIG = CONFIG | {
    "hidden_size": 5120,
    "intermediate_size": 13824,
    "num_hidden_layers": 40,
    "num_attention_heads": 40,
    "num_key_value_heads": 40,
    "vocab_size": 32000,
}
ENGINES = {"clearance": {"name": "clearance"}, "vllm": {"name": "vllm", "version": "0.19.0"}}
ACCELERATORS = {"clearance": "cpu-x86_64", "vllm": "H100-80GB"}


def merged(base, change):
    result = dict(base)
    for key, value in change.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return {key: value for key, value in result.items() if value is not None}


def manifest(name="chat", runs="clearance", namespace="default", **spec):
    base = {"model": {"source": MODEL}, "engine": ENGINES[runs], "hardware": {"accelerator": ACCELERATORS[runs]}}
    return {
        "apiVersion": "serving.clearance.dev/v1alpha1",
        "kind": "InferenceService",
        "metadata": {"name": name, "namespace": namespace},
        "spec": merged(base, spec),
    }


def behaving(behaviour):
    """A `pod` section whose pods the stand-in kubelet gives this one of pods.BEHAVIOURS."""
    return {"annotations": {"tests/behaviour": behaviour}}
