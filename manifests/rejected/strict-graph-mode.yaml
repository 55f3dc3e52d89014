# Denied by graph-mode-lowered: on this release FlashInfer captures one token a request only, so speculation turns the
# mode into PIECEWISE, and admission.strict allows no adjustment. https://github.com/vllm-project/vllm/pull/32936
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: strict-graph-mode
spec:
  model:
    source: Qwen/Qwen3-8B
  engine:
    name: vllm
    version: 0.19.0
  hardware:
    accelerator: H100-80GB
  maxModelLen: 16K
  attentionBackend: FLASHINFER
  compilation:
    cudagraphMode: FULL_AND_PIECEWISE
  speculative: {method: ngram, numTokens: 2}
  admission: {strict: true}
