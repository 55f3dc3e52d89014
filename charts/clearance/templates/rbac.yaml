{{- range $component := list "webhook" "controller" "wait" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "clearance.metadata" (list $ $component) | nindent 2 }}
{{- end }}

{{- range $component := list "webhook" "controller" }}
{{- include "clearance.grant" (list $ $component "cluster" "") }}
{{- include "clearance.grant" (list $ $component "own" $.Release.Namespace) }}
{{- range $namespace := $.Values.watchNamespaces | default (list "") }}
{{- include "clearance.grant" (list $ $component "watched" $namespace) }}
{{- end }}
{{- end }}
{{- include "clearance.grant" (list . "wait" "watched" (first .Values.watchNamespaces | default .Release.Namespace)) }}

{{- if .Values.rbac.aggregate }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s" (include "clearance.clusterName" $) $role | quote }}
  labels:
    {{- include "clearance.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [serving.clearance.dev], resources: [inferenceservices, inferenceservices/scale], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
