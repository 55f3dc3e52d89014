# Publishes the InferenceService qwen3 through a Gateway. Only /v1 is routed: /metrics and /plan stay inside.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: qwen3
spec:
  parentRefs:
    - name: public
  hostnames: [qwen3.example.com]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /v1}
      backendRefs:
        - {name: qwen3, port: 8000}
      # Some gateways cut a reply after 15 s unless told otherwise.
      timeouts: {request: 10m}
