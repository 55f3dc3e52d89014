# Encoder graphs on Clearance's engine, which records them on a CPU too. Compare rejected/encoder-graphs.yaml.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: smolvlm
spec:
  model:
    source: HuggingFaceTB/SmolVLM-256M-Instruct
  engine:
    name: clearance
  hardware:
    accelerator: cpu-x86_64
  maxModelLen: 4K
  compilation:
    encoder: {cudagraph: true}
