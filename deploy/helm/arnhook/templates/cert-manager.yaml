{{- if eq .Values.certificates.mode "cert-manager" }}
{{- $name := include "arnhook.name" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "arnhook.tlsSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "kind" "Issuer" "name" $name) | toJson }}
{{- if not .Values.certificates.issuerRef }}
---
# A CA that outlives the serving certificate, so that a renewal leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "arnhook.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-root, namespace: {{ .Release.Namespace | quote }}}
spec:
  secretName: {{ $name }}-root
  isCA: true
  commonName: {{ $name }}-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-root, namespace: {{ .Release.Namespace | quote }}}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
