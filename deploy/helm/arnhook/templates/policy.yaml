{{- if include "arnhook.hasPolicy" . }}
{{- /* A schema cannot hold one value against another. In JSON, a placeholder is all that has braces without quotes. */}}
{{- $known := append (keys (.Values.scope | default dict) | sortAlpha) "namespace" }}
{{- range regexFindAll "[{][^{}\"]+[}]" (toJson .Values.policy.rules) -1 }}
{{- if not (has (trimAll "{}" .) $known) }}
{{- fail (printf "policy.rules has the unknown placeholder %s; with this scope, the known ones are {%s}" . (join "}, {" $known)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
{{- end }}
