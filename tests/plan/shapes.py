"""Model configs for tests, cut down to the shapes that the rules read."""

import json


def dense(architecture, model_type, layers, hidden, heads, kv_heads, width, vocab, length, **more):
    return {
        "architectures": [architecture],
        "model_type": model_type,
        "torch_dtype": "bfloat16",
        "hidden_act": "silu",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": width,
        "vocab_size": vocab,
        "max_position_embeddings": length,
        "tie_word_embeddings": False,
        **more,
    }


def with_vision(architecture, model_type, text, vision, **more):
    top = {"architectures": [architecture], "model_type": model_type, "torch_dtype": "bfloat16"}
    return {**top, "text_config": text, "vision_config": vision, **more}


SMALL = dense("LlamaForCausalLM", "llama", 30, 576, 9, 3, 1536, 49152, 8192, tie_word_embeddings=True)
DENSE = dense("Qwen3ForCausalLM", "qwen3", 36, 4096, 32, 8, 12288, 151936, 40960, head_dim=128)
DRAFT = dense("Qwen3ForCausalLM", "qwen3", 28, 1024, 16, 8, 3072, 151936, 40960, head_dim=128)
MOE = dense("Qwen3MoeForCausalLM", "qwen3_moe", 48, 2048, 32, 4, 6144, 151936, 40960, head_dim=128)
MOE |= {"num_experts": 128, "moe_intermediate_size": 768, "num_experts_per_tok": 8}
OPT = dense("OPTForCausalLM", "opt", 12, 768, 12, 12, 3072, 50272, 2048, torch_dtype="float16", hidden_act="relu")
OPT |= {"ffn_dim": 3072}
SLIDING = dense("Gemma3ForCausalLM", "gemma3_text", 24, 1152, 4, 1, 6912, 262144, 32768, sliding_window=512)
FP8_BLOCKS = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
SPARSE = dense("DeepseekV32ForCausalLM", "deepseek_v32", 61, 7168, 128, 128, 18432, 129280, 163840) | {
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "index_topk": 2048,
    "index_head_dim": 128,
    "index_n_heads": 64,
    "n_routed_experts": 256,
    "num_experts_per_tok": 8,
    "routed_scaling_factor": 2.5,
    "n_group": 8,
    "topk_group": 4,
    "n_shared_experts": 1,
    "moe_intermediate_size": 2048,
    "first_k_dense_replace": 3,
    "num_nextn_predict_layers": 1,
    "quantization_config": FP8_BLOCKS,
}
CHUNKED = dense("Llama4ForCausalLM", "llama4_text", 48, 5120, 40, 8, 8192, 202048, 1048576, head_dim=128)
CHUNKED |= {"attention_chunk_size": 8192, "num_local_experts": 16}
HYBRID = dense("Qwen3_5ForCausalLM", "qwen3_5_text", 32, 4096, 16, 4, 12288, 248320, 262144, head_dim=256) | {
    "full_attention_interval": 4,
    "linear_num_key_heads": 16,
    "linear_key_head_dim": 128,
    "linear_num_value_heads": 32,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "mtp_num_hidden_layers": 1,
}
VISION = with_vision(
    "Qwen3VLForConditionalGeneration",
    "qwen3_vl",
    DENSE | {"model_type": "qwen3_vl_text", "max_position_embeddings": 262144},
    {
        "depth": 27,
        "num_heads": 16,
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "out_hidden_size": 4096,
        "patch_size": 16,
        "temporal_patch_size": 2,
        "spatial_merge_size": 2,
        "num_position_embeddings": 2304,
    },
    image_token_id=151655,
)
TILED_VISION = with_vision(
    "Idefics3ForConditionalGeneration",
    "idefics3",
    SMALL,
    {"hidden_size": 768, "num_hidden_layers": 12, "image_size": 512, "patch_size": 16},
    scale_factor=4,
    image_token_id=49190,
)
BERT = {
    "architectures": ["BertModel"],
    "model_type": "bert",
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "max_position_embeddings": 512,
    "vocab_size": 30522,
}
EAGLE3 = {"speculators_model_type": "eagle3", "transformer_layer_config": DENSE | {"num_hidden_layers": 1}}

# The models that manifests/ names.
BY_NAME = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": SMALL,
    "HuggingFaceTB/SmolVLM-256M-Instruct": TILED_VISION,
    "Qwen/Qwen3-8B": DENSE,
    "Qwen/Qwen3-0.6B": DRAFT,
    "Qwen/Qwen3-VL-8B-Instruct": VISION,
    "deepseek-ai/DeepSeek-V3.2": SPARSE,
    "deepseek-ai/DeepSeek-V3.2-Exp": SPARSE,
    "facebook/opt-125m": OPT,
}


def sentence_files(*kinds):
    listed = enumerate(("Transformer", *(kinds or ("Pooling", "Normalize"))))
    modules = [{"path": str(at or ""), "type": f"sentence_transformers.models.{kind}"} for at, kind in listed]
    return {
        "modules.json": modules,
        "1/config.json": {"pooling_mode": "mean"},
        "sentence_bert_config.json": {"max_seq_length": 256},
    }


def write_models(folder):
    """Lay them out for `--models`."""
    for name, config in BY_NAME.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "config.json").write_text(json.dumps(config))
    embedder = folder / "sentence-transformers/all-MiniLM-L6-v2"
    for name, content in (sentence_files() | {"config.json": BERT}).items():
        (embedder / name).parent.mkdir(parents=True, exist_ok=True)
        (embedder / name).write_text(json.dumps(content))
    return folder
