# An eager MTP drafter beside a captured target: each has its own graphs in the plan. Compare rejected/deepseek-mtp.yaml.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: deepseek
spec:
  model:
    source: deepseek-ai/DeepSeek-V3.2-Exp
  engine:
    name: clearance
  hardware:
    accelerator: H200-141GB
  maxModelLen: 32K
  maxNumSeqs: 32
  parallelism: {tensor: 8}
  speculative: {method: mtp, numTokens: 1, enforceEager: true}
