apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata:
  name: {{ .Release.Name }}
  annotations:
    {{- if .Values.targetGroup.tags }}
    arnhook.dev/target-group-tags: {{ toJson .Values.targetGroup.tags | quote }}
    {{- else }}
    arnhook.dev/target-group-name: {{ quote .Values.targetGroup.name }}
    {{- end }}
    {{- if .Values.allowFromLoadBalancer }}
    arnhook.dev/allow-from-load-balancer: {{ quote .Values.targetPort }}
    {{- end }}
    {{- if .Values.rebind }}
    arnhook.dev/rebind: "true"
    {{- end }}
spec:
  serviceRef: {name: {{ .Values.service | default .Release.Name }}, port: {{ .Values.port }}}
