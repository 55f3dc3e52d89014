# Embeddings on a CPU node, at /v1/embeddings. The model's own files say how a text is pooled.
apiVersion: serving.clearance.dev/v1alpha1
kind: InferenceService
metadata:
  name: minilm
spec:
  model:
    source: sentence-transformers/all-MiniLM-L6-v2
  engine:
    name: clearance
  hardware:
    accelerator: cpu-x86_64
  pod:
    resources:
      limits: {memory: 1Gi}
