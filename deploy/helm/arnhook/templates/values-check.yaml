{{- /*
With --reuse-values, Helm takes the last release's defaults in place of this chart's, so a key that is new is absent.
Helm renders templates from the end of the alphabet, so this comes before any that would trip over it.
*/}}
{{- range list "aws.requireCredentials" "certificates.publish" "follow.enabled" "grafanaDashboard.enabled" "grafanaDashboard.labels" "grafanaDashboard.namespace" "prometheusRule.repositoryUrl" "publicSettings.enabled" "rebind.wait" "webhook.callers" }}
{{- $path := splitList "." . }}
{{- if not (hasKey (get $.Values (first $path) | default dict) (last $path)) }}
{{- fail (printf "the value %s is missing. If you gave --reuse-values, give --reset-then-reuse-values instead, which takes this chart's defaults for new values" .) }}
{{- end }}
{{- end }}
