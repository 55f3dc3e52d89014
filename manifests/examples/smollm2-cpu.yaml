# The smallest start: Clearance's engine on a CPU node.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: smollm2
spec:
  model:
    source: HuggingFaceTB/SmolLM2-135M-Instruct
  engine:
    name: clearance
  hardware:
    accelerator: cpu-x86_64
  maxModelLen: 4K
  pod:
    resources:
      limits: {memory: 2Gi}
