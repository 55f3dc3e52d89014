# Admitted with an adjustment. With 2 draft tokens a request takes 3 tokens a step, so the sizes become [6, 12], and
# status.plan says so. https://github.com/vllm-project/vllm/pull/32936
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: qwen3-ngram
spec:
  model:
    source: Qwen/Qwen3-8B
  engine:
    name: vllm
    version: 0.19.0
  hardware:
    accelerator: H100-80GB
  maxModelLen: 16K
  compilation:
    cudagraphMode: FULL_AND_PIECEWISE
    captureSizes: [5, 12]
  speculative: {method: ngram, numTokens: 2}
