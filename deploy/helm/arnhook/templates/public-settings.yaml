{{- if .Values.publicSettings.enabled }}
{{- /* The name is the same in every installation, because a user who may not list ConfigMaps must know it. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: arnhook
  namespace: kube-public
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
data:
  namespace: {{ .Release.Namespace | quote }}
  lease: {{ include "arnhook.name" . }}
  scope: {{ include "arnhook.scope" . | quote }}
  rebind: {{ .Values.rebind.enabled | quote }}
  follow: {{ .Values.follow.enabled | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: arnhook-settings
  namespace: kube-public
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [arnhook]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: arnhook-settings
  namespace: kube-public
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: arnhook-settings}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
