{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "arnhook.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.port }}}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    - ports: [{port: {{ .Values.adminPort }}}]
      from: {{ toJson .Values.networkPolicy.adminFrom }}
  # AWS, the API server, DNS and a proxy have no addresses that a chart could know.
  egress: [{}]
{{- end }}
