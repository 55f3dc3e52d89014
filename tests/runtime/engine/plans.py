from clearance.plan import EnginePlan, Memory


def make_plan(blocks=8, slots=0, **overrides):
    values = {
        "accelerator": "cpu-x86_64",
        "dtype": "float32",
        "kv_cache_dtype": "float32",
        "max_model_len": 96,
        "max_num_seqs": 4,
        "max_num_batched_tokens": 24,
        "attention_backend": "CPU",
        "memory": Memory(kv_blocks=blocks, state_slots=slots),
    }
    return EnginePlan(**(values | overrides))
