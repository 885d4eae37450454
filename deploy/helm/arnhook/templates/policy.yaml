{{- if include "arnhook.hasPolicy" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
{{- end }}
