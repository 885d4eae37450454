{{- $name := include "arnhook.name" . }}
{{- $managed := eq .Values.certificates.mode "managed" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "arnhook.registration" . }}]
    verbs: [get, list, watch{{ if .Values.certificates.publish }}, patch{{ end }}]
  # Any of these may be installed later, or be too old for a field.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - targetgroupbindings.elbv2.k8s.aws
      - targetgroupbindings.eks.amazonaws.com
      - ingressclassparams.elbv2.k8s.aws
      - ingressclassparams.eks.amazonaws.com
      - loadbalancerconfigurations.gateway.k8s.aws
    verbs: [get, list, watch]
  # EndpointSlices and Nodes show whether a group's targets are this cluster's or another cluster's.
  # The EndpointSlices of the Service default/kubernetes also hold the API server's addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  {{- if .Values.watch.enabled }}
  - apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch{{ if .Values.follow.enabled }}, patch{{ end }}]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch{{ if .Values.follow.enabled }}, patch{{ end }}]
  - apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
    resources: [ingressclassparams]
    verbs: [list, watch{{ if .Values.follow.enabled }}, patch{{ end }}]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations]
    verbs: [list, watch{{ if .Values.follow.enabled }}, patch{{ end }}]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- if .Values.rebind.enabled }}
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [get, create, patch, delete]
  # To remove a rebind-to, which is always refused there.
  - apiGroups: [eks.amazonaws.com]
    resources: [targetgroupbindings]
    verbs: [get, patch]
  {{- else if .Values.follow.enabled }}
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "arnhook.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- if or $managed .Values.watch.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
# arnhook creates its Secret and Lease by server-side apply, which lets `create` be tied to a name.
rules:
  {{- if $managed }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, list, watch, create, patch, update]
  {{- end }}
  {{- if .Values.watch.enabled }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, update]
  {{- end }}
  {{- if .Values.rebind.enabled }}
  # A rebind record is named after a binding's UID, so these cannot be listed by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "arnhook.serviceAccount" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
