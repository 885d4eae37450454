{{- if .Values.gateway.enabled -}}
{{- $name := .Release.Name }}
{{- $service := .Values.service | default $name -}}
apiVersion: gateway.k8s.aws/v1
kind: LoadBalancerConfiguration
metadata:
  name: {{ $name }}
  annotations:
    arnhook.dev/certificate-domains: {{ required "gateway.enabled needs a domain" .Values.domain | quote }}
    {{- with .Values.certificateTags }}
    arnhook.dev/certificate-tags: {{ toJson . | quote }}
    {{- end }}
spec:
  listenerConfigurations:
    - protocolPort: HTTPS:443
  {{- with .Values.gateway.subnets }}
  loadBalancerSubnets:
    {{- range . }}
    - identifier: {{ quote . }}
    {{- end }}
  {{- end }}
---
apiVersion: gateway.k8s.aws/v1
kind: TargetGroupConfiguration
metadata:
  name: {{ $name }}
spec:
  targetReference: {group: "", kind: Service, name: {{ $service }}}
  defaultConfiguration: {targetType: ip}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: {{ $name }}
spec:
  gatewayClassName: {{ .Values.gateway.className }}
  infrastructure:
    parametersRef: {group: gateway.k8s.aws, kind: LoadBalancerConfiguration, name: {{ $name }}}
  listeners:
    - {name: https, protocol: HTTPS, port: 443, allowedRoutes: {namespaces: {from: Same}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
spec:
  parentRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: {{ $name }}}
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{group: "", kind: Service, name: {{ $service }}, port: {{ .Values.port }}, weight: 1}]
{{- end }}
