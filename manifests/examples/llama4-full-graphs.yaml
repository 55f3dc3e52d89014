# Llama 4 with images under full graphs on Clearance's engine, which works out the attention chunk inside the kernel.
# The model is gated, so its facts come from a ConfigMap: `clearance facts MODEL` writes one, and this one is shortened.
apiVersion: v1
kind: ConfigMap
metadata:
  name: llama4-facts
data:
  version: "1"
  config.json: |
    {"architectures": ["Llama4ForConditionalGeneration"], "model_type": "llama4", "torch_dtype": "bfloat16",
     "text_config": {"model_type": "llama4_text", "attention_chunk_size": 8192, "max_position_embeddings": 10485760,
                     "num_hidden_layers": 48, "hidden_size": 5120, "num_attention_heads": 40, "num_key_value_heads": 8,
                     "head_dim": 128, "num_local_experts": 16, "intermediate_size": 8192, "vocab_size": 202048},
     "vision_config": {"hidden_size": 1408, "num_hidden_layers": 34, "intermediate_size": 5632,
                       "num_attention_heads": 16, "image_size": 336, "patch_size": 14, "pixel_shuffle_ratio": 0.5,
                       "projector_input_dim": 4096, "projector_output_dim": 4096}}
---
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: llama4
spec:
  model:
    source: meta-llama/Llama-4-Scout-17B-16E-Instruct
    tokenSecretRef: {name: hf-token}
    configMapRef: {name: llama4-facts}
  engine:
    name: clearance
    args: [--mm-encoder-tp-mode, data, --limit-mm-per-prompt, '{"image": 5}']
  hardware:
    accelerator: H100-80GB
  maxModelLen: 128K
  parallelism: {tensor: 8}
  compilation:
    cudagraphMode: FULL
    encoder: {cudagraph: true}
