{{- with and (not .Values.gateway.enabled) .Values.domain -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}
  annotations:
    arnhook.dev/certificate-domains: {{ quote . }}
    {{- with $.Values.certificateTags }}
    arnhook.dev/certificate-tags: {{ toJson . | quote }}
    {{- end }}
    alb.ingress.kubernetes.io/target-type: ip
spec:
  ingressClassName: alb
  defaultBackend:
    service: {name: {{ $.Values.service | default $.Release.Name }}, port: {number: {{ $.Values.port }}}}
{{- end }}
