{{- define "arnhook.name" -}}
{{- $name := contains "arnhook" .Release.Name | ternary .Release.Name (printf "%s-arnhook" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- /* A Service's name must start with a letter. */ -}}
{{- regexMatch "^[a-z]" $name | ternary $name (printf "arnhook-%s" $name) | trunc 54 | trimAll "-" -}}
{{- end }}

{{- /* Configurations run in the order of their names, and ours must run before the controller's. */}}
{{- define "arnhook.registration" -}}
00-{{ include "arnhook.name" . }}
{{- end }}

{{- define "arnhook.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "arnhook.name" .) }}
{{- end }}

{{- define "arnhook.tlsSecret" -}}
{{- if eq .Values.certificates.mode "secret" -}}
{{ required "set certificates.secretName to the Secret that holds tls.crt, tls.key and ca.crt" .Values.certificates.secretName }}
{{- else -}}
{{ include "arnhook.name" . }}-tls
{{- end }}
{{- end }}

{{- /* The CA that the chart itself puts in the registrations, if any. */}}
{{- define "arnhook.givenCa" -}}
{{- if eq .Values.certificates.mode "secret" -}}
{{- if not (or .Values.certificates.publish .Values.certificates.caBundle) }}
{{- fail "with certificates.publish false, set certificates.caBundle to the CA's certificate in PEM (--set-file)" }}
{{- end -}}
{{ .Values.certificates.caBundle }}
{{- end }}
{{- end }}

{{- /* The scope in the form that --scope takes. */}}
{{- define "arnhook.scope" -}}
{{- $pairs := list }}
{{- range $key, $value := .Values.scope }}{{ $pairs = append $pairs (printf "%s=%s" $key $value) }}{{ end }}
{{- join "," $pairs }}
{{- end }}

{{- define "arnhook.hasPolicy" -}}
{{ if kindIs "slice" .Values.policy.rules }}true{{ end }}
{{- end }}

{{- define "arnhook.selectorLabels" -}}
app.kubernetes.io/name: arnhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "arnhook.labels" -}}
{{ include "arnhook.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- /* The metadata of a namespaced object that has the release's name. */}}
{{- define "arnhook.metadata" -}}
name: {{ include "arnhook.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "arnhook.labels" . | nindent 2 }}
{{- end }}
