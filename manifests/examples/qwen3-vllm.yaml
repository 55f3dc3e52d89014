# Upstream vLLM. Any `vllm serve` flag can go in args, and is checked against that release.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: qwen3
spec:
  model:
    source: Qwen/Qwen3-8B
  engine:
    name: vllm
    version: 0.19.0
    args: [--max-num-seqs, "64", --reasoning-parser, qwen3]
  hardware:
    accelerator: H100-80GB
  maxModelLen: 16K
