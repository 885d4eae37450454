{{- if has "api-server" .Values.webhook.callers }}
{{- /* The namespace is in the name, as these two are outside it. */}}
{{- $name := printf "%s:%s:callers" .Release.Namespace (include "arnhook.name" .) -}}
# The API server's addresses are in the EndpointSlices of the Service default/kubernetes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: default
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "arnhook.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
