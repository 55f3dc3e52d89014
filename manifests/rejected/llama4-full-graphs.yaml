# Denied by graph-mode-unsupported: vLLM cannot capture Llama 4's chunked attention. Where a build tried to, replies
# past 8,192 tokens were gibberish. https://github.com/vllm-project/vllm/issues/25960
apiVersion: v1
kind: ConfigMap
metadata:
  name: llama4-full-facts
data:
  version: "1"
  config.json: |
    {"architectures": ["Llama4ForConditionalGeneration"], "model_type": "llama4", "torch_dtype": "bfloat16",
     "text_config": {"model_type": "llama4_text", "attention_chunk_size": 8192, "max_position_embeddings": 10485760,
                     "num_hidden_layers": 48, "hidden_size": 5120, "num_attention_heads": 40, "num_key_value_heads": 8,
                     "head_dim": 128, "num_local_experts": 16, "intermediate_size": 8192, "vocab_size": 202048},
     "vision_config": {"hidden_size": 1408, "num_hidden_layers": 34}}
---
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: llama4-full
spec:
  model:
    source: meta-llama/Llama-4-Scout-17B-16E-Instruct
    tokenSecretRef: {name: hf-token}
    configMapRef: {name: llama4-full-facts}
  engine:
    name: vllm
    version: 0.19.0
  hardware:
    accelerator: H100-80GB
  maxModelLen: 128K
  parallelism: {tensor: 8}
  compilation:
    cudagraphMode: FULL
