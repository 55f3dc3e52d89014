# Denied by encoder-graph-import: on 0.19.0 and 0.19.1, encoder graphs import a module that the release does not ship,
# after the weights have loaded. https://github.com/vllm-project/vllm/issues/38982
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: encoder-graphs
spec:
  model:
    source: Qwen/Qwen3-VL-8B-Instruct
  engine:
    name: vllm
    version: 0.19.0
  hardware:
    accelerator: H100-80GB
  maxModelLen: 32K
  compilation:
    encoder: {cudagraph: true}
