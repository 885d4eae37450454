{{- /*
Safe ways to read a field in CEL. A mutating webhook's conditions run before the schema is checked, so any field may be
absent or of the wrong type. After a server-side apply it may also be null, and has() is true for a null. An error in
a condition refuses the request, even for an object that does not use arnhook.

Each of the first three takes the path of a field whose parent is a map, and gives an empty value in those cases.
*/}}

{{- define "cel.map" -}}
(has({{ . }}) && type({{ . }}) == map ? {{ . }} : {})
{{- end }}

{{- define "cel.list" -}}
(has({{ . }}) && type({{ . }}) == list ? {{ . }} : [])
{{- end }}

{{- define "cel.text" -}}
(has({{ . }}) && type({{ . }}) == string ? {{ . }} : '')
{{- end }}

{{- /* Each of these takes "object" or "oldObject". */}}

{{- define "cel.spec" -}}
{{ include "cel.map" (print . ".spec") }}
{{- end }}

{{- define "cel.annotations" -}}
{{ include "cel.map" (print . ".metadata.annotations") }}
{{- end }}

{{- define "cel.labels" -}}
{{ include "cel.map" (print . ".metadata.labels") }}
{{- end }}

{{- define "cel.finalizers" -}}
{{ include "cel.list" (print . ".metadata.finalizers") }}
{{- end }}

{{- /* True if the update changes, adds or removes any of the annotations in the given list. */}}
{{- define "cel.annotationsChange" -}}
[{{ include "cel.annotations" "oldObject" }}].exists(was,
  [{{ include "cel.annotations" "object" }}].exists(now,
    {{ . }}.exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
{{- end }}

{{- /*
True if the request brings a new or changed annotation whose `key` passes the given test. On a create, all are new.
Removing an annotation does not count.
*/}}
{{- define "cel.bringsAnnotation" -}}
[{{ include "cel.annotations" "object" }}].exists(now,
  now.exists(key, {{ . }} && (request.operation == 'CREATE'
    || [{{ include "cel.annotations" "oldObject" }}].exists(was, !(key in was) || now[key] != was[key]))))
{{- end }}
