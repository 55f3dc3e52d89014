{{- /* Ready pods do not yet mean that the Service routes. This hook holds Helm until the webhook has really denied. */}}
{{- /* A Job cannot be edited, so under kubectl apply other values must give it another name. */}}
{{- $suffix := printf "wait-%s" (list .Values .Chart.Version | toJson | sha256sum | trunc 8) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "clearance.metadata" (list . $suffix) | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 600
  template:
    metadata: {{- include "clearance.podMetadata" (list . "wait") | nindent 6 }}
    spec:
      {{- include "clearance.podSpec" (list . "wait") | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: wait
          command: [clearance, operator, wait]
          args:
            - --namespace={{ first .Values.watchNamespaces | default .Release.Namespace }}
          resources: {{- toYaml .Values.webhook.resources | nindent 12 }}
          {{- include "clearance.container" . | nindent 10 }}
