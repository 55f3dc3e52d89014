# Scales the InferenceService qwen3 on its queue. Needs KEDA, and a Prometheus with the chart's podMonitor.enabled.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: qwen3
spec:
  scaleTargetRef:
    apiVersion: serving.clearance.dev/v1alpha1
    kind: InferenceService
    name: qwen3
  minReplicaCount: 0
  maxReplicaCount: 4
  # A start costs a whole load of the model, so be slow to give a replica up.
  cooldownPeriod: 900
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    # A replica for every 4 waiting requests.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(vllm:num_requests_waiting{namespace="default", inference_service="qwen3"})
        threshold: "4"
    # Keeps the replicas that are the reason why the queue is empty.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(max_over_time(vllm:num_requests_running{namespace="default", inference_service="qwen3"}[2m]))
        threshold: "48"
    # With no pod there is no queue, so something else must wake it: here the clock, or else your gateway's metrics.
    - type: cron
      metadata:
        timezone: Etc/UTC
        start: 0 7 * * 1-5
        end: 0 19 * * 1-5
        desiredReplicas: "1"
