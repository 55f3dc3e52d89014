{{- /* A template and not a file in crds/, which Helm would never upgrade. Deleting it would delete every model. */}}
{{- if .Values.crd.install }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false" }}
{{ merge (.Files.Get "files/crd.yaml" | fromYaml) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
