# Denied by sparse-mtp-drafter: on this development build, DeepSeek V3.2's eager MTP drafter indexes an empty list of
# capture sizes. https://github.com/vllm-project/vllm/issues/26711
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: deepseek-mtp
spec:
  model:
    source: deepseek-ai/DeepSeek-V3.2-Exp
  engine:
    name: vllm
    version: 0.11.1rc1.dev417+gac8f57d00
    image: registry.example.com/vllm-openai:ac8f57d00
  hardware:
    accelerator: H200-141GB
  maxModelLen: 32K
  maxNumSeqs: 32
  parallelism: {tensor: 8}
  speculative: {method: deepseek_mtp, numTokens: 1}
