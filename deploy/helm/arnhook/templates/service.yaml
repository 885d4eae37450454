apiVersion: v1
kind: Service
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "arnhook.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.servicePort }}, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
