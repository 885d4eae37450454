{{- if and .Values.certificates.publish (include "arnhook.givenCa" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "arnhook.name" . }}-given-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
data:
  ca.crt: {{ include "arnhook.givenCa" . | toJson }}
{{- end }}
