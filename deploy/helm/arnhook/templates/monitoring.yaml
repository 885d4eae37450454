{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "arnhook.selectorLabels" . | nindent 6 }}
  endpoints:
    # honorLabels keeps a stale binding's own namespace as its label.
    - {port: admin, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $base := .Values.prometheusRule.repositoryUrl | trimSuffix "/" }}
  {{- $text := .Files.Get "alerts.yaml" | replace "namespace: arnhook}" (printf "namespace: %q}" .Release.Namespace) }}
  {{- if $base }}{{ $text = replace "runbook_url: docs/" (printf "runbook_url: %s/docs/" $base) $text }}{{ end }}
  {{- $groups := (fromYaml $text).groups }}
  groups:
    {{- toYaml (.Values.watch.enabled | ternary $groups (slice $groups 0 1)) | nindent 4 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "arnhook.name" . }}-dashboard
  namespace: {{ .Values.grafanaDashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "arnhook.labels" . | fromYaml) .Values.grafanaDashboard.labels | toYaml | nindent 4 }}
data:
  arnhook.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
