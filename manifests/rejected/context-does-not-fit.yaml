# Denied by kv-cache-too-small: the weights fit one L4, but a request of the model's 40,960 tokens then does not.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: context-does-not-fit
spec:
  model:
    source: Qwen/Qwen3-8B
  engine:
    name: vllm
    version: 0.19.0
  hardware:
    accelerator: L4-24GB
