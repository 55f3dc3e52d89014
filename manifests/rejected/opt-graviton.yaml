# Denied by arm-float16-matmul: on an Arm CPU, this release fails to create a matmul for a float16 checkpoint.
# https://github.com/vllm-project/vllm/issues/24976
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: opt-graviton
spec:
  model:
    source: facebook/opt-125m
  engine:
    name: vllm
    version: 0.10.2
    image: registry.example.com/vllm-cpu-arm64:v0.10.2
  hardware:
    accelerator: cpu-aarch64
