# Scales the InferenceService qwen3 on its queue, without KEDA.
# Needs an adapter that serves the engine's metric through the custom metrics API, such as prometheus-adapter.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: qwen3
spec:
  scaleTargetRef:
    apiVersion: serving.clearance.dev/v1alpha1
    kind: InferenceService
    name: qwen3
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Pods
      pods:
        metric: {name: "vllm:num_requests_waiting"}
        target: {type: AverageValue, averageValue: "4"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
