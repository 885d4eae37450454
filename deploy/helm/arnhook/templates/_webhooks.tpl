{{- define "arnhook.registrationMetadata" -}}
name: {{ include "arnhook.registration" . }}
labels:
  {{- include "arnhook.labels" . | nindent 2 }}
{{- if and (eq .Values.certificates.mode "cert-manager") (not .Values.certificates.publish) }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "arnhook.name" . }}
{{- end }}
{{- end }}

{{- /* What every entry has. Takes a list: the root and the path. */}}
{{- define "arnhook.client" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
clientConfig:
  service:
    name: {{ include "arnhook.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ last . }}
    port: {{ $root.Values.servicePort }}
  {{- with include "arnhook.givenCa" $root }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- with $root.Values.webhook.namespaceSelector }}
namespaceSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "arnhook.bindingRules" -}}
rules:
  - apiGroups: [elbv2.k8s.aws]
    apiVersions: [v1beta1]
    operations: [CREATE, UPDATE]
    resources: [targetgroupbindings]
    scope: Namespaced
  - apiGroups: [eks.amazonaws.com]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [targetgroupbindings]
    scope: Namespaced
{{- end }}

{{- define "arnhook.certificateRules" -}}
rules:
  - apiGroups: [networking.k8s.io]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [ingresses]
    scope: Namespaced
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [services]
    scope: Namespaced
  - apiGroups: [elbv2.k8s.aws]
    apiVersions: [v1beta1]
    operations: [CREATE, UPDATE]
    resources: [ingressclassparams]
    scope: Cluster
  - apiGroups: [eks.amazonaws.com]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [ingressclassparams]
    scope: Cluster
  - apiGroups: [gateway.k8s.aws]
    apiVersions: [v1, v1beta1]
    operations: [CREATE, UPDATE]
    resources: [loadbalancerconfigurations]
    scope: Namespaced
{{- end }}
