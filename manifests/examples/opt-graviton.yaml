# A float16 checkpoint on an Arm CPU: Clearance's kernels widen the weights themselves. Compare rejected/opt-graviton.yaml.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: opt
spec:
  model:
    source: facebook/opt-125m
  engine:
    name: clearance
  hardware:
    accelerator: cpu-aarch64
