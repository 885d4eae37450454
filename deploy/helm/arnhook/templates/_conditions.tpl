{{- /*
The matchConditions, in CEL. They mirror src/kinds/binding/rules/plan.rs. They run before the schema is checked,
so `spec` may be absent or of any type; an error in one would fail the request.
*/}}

{{- /* The mapping `spec` of "object" or "oldObject", or an empty one. */}}
{{- define "cel.spec" -}}
(has({{ . }}.spec) && type({{ . }}.spec) == map ? {{ . }}.spec : {})
{{- end }}

{{- define "cel.annotations" -}}
(has({{ . }}.metadata.annotations) ? {{ . }}.metadata.annotations : {})
{{- end }}

{{- define "cel.labels" -}}
(has({{ . }}.metadata.labels) ? {{ . }}.metadata.labels : {})
{{- end }}

{{- /* Takes a list: the root, and "object" or "oldObject". */}}
{{- define "cel.hasRealArn" -}}
{{- $object := last . -}}
(has({{ $object }}.spec) && type({{ $object }}.spec) == map && has({{ $object }}.spec.targetGroupARN)
  && type({{ $object }}.spec.targetGroupARN) == string
  && {{ $object }}.spec.targetGroupARN.matches('{{ (first .).Files.Get "arn-pattern.txt" | trim }}'))
{{- end }}

{{- define "cel.selectorAnnotations" -}}
['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags']
{{- end }}

{{- /* Whether "object" or "oldObject" has an annotation of ours other than rebind-to, or a name in spec.targetGroupName. */}}
{{- define "cel.addressesArnhook" -}}
({{ include "cel.annotations" . }}.exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
  || [{{ include "cel.spec" . }}].exists(spec, 'targetGroupName' in spec && spec.targetGroupName != ''))
{{- end }}

{{- /* False for the updates that arnhook leaves untouched whatever they hold. */}}
{{- define "cel.isOurConcern" -}}
request.operation == 'CREATE' || (
  {{ include "cel.hasRealArn" (list . "oldObject") | indent 2 | trim }}
  && (!{{ include "cel.labels" "oldObject" }}.exists(key, key.matches(
      '^((ingress|service)[.](k8s[.]aws|eks[.]amazonaws[.]com)|gateway[.](k8s[.]aws|eks[.]amazonaws[.]com)[.][an]lb)/stack(-name)?$'))
    || {{ include "cel.addressesArnhook" "oldObject" | indent 4 | trim }}
    || {{ include "cel.addressesArnhook" "object" | indent 4 | trim }}
    || ([{{ include "cel.spec" "object" }}].exists(spec, 'targetGroupARN' in spec && spec.targetGroupARN != '')
      && !{{ include "cel.hasRealArn" (list . "object") | indent 6 | trim }})))
{{- end }}

{{- /* True for a request that cannot be right without arnhook. */}}
{{- define "cel.needsUs" -}}
!{{ include "cel.hasRealArn" (list . "object") }}
|| [{{ include "cel.annotations" "object" }}].exists(annotations,
  [{{ include "cel.selectorAnnotations" . }}.filter(key, key in annotations)].exists(selectors,
    request.operation == 'CREATE' ? size(selectors) > 0
    : has(oldObject.metadata.deletionTimestamp) ? object.spec.targetGroupARN != oldObject.spec.targetGroupARN : (
      (size(selectors) > 0 || (has(object.spec.targetGroupName) && object.spec.targetGroupName != ''))
      && (selectors.exists(key, !has(oldObject.metadata.annotations) || !(key in oldObject.metadata.annotations)
            || annotations[key] != oldObject.metadata.annotations[key])
        || ['targetGroupARN', 'targetGroupName', 'targetType', 'ipAddressType', 'vpcID'].exists(field,
            field in object.spec && (!(field in oldObject.spec) || object.spec[field] != oldObject.spec[field]))
        || ['iamRoleArnToAssume', 'assumeRoleExternalId'].exists(field, {{ include "cel.fieldChanged" . }})))))
|| {{ include "cel.wouldBeLost" . }}
|| {{ include "cel.hasNewRequest" . }}
|| {{ include "cel.referenceNeedsUs" (list (include "cel.networkingKeys" .) "cel.networkingValue") }}
{{- end }}

{{- /* A rebind-to that a server without --rebind had no chance to drop would fire once rebinding is turned on. */}}
{{- define "cel.hasNewRequest" -}}
['arnhook.dev/rebind-to'].exists(key, key in {{ include "cel.annotations" "object" }}
  && (request.operation == 'CREATE' || !(key in {{ include "cel.annotations" "oldObject" }})
    || object.metadata.annotations[key] != oldObject.metadata.annotations[key]))
{{- end }}

{{- /* True for a change to a terminating binding that a rebind could not carry over to the new one. */}}
{{- define "cel.wouldBeLost" -}}
(request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.annotations)
  && [oldObject.metadata.annotations].exists(was,
    (('arnhook.dev/rebind' in was && was['arnhook.dev/rebind'].trim() == 'true') || 'arnhook.dev/rebind-to' in was)
    && [{{ include "cel.annotations" "object" }}].exists(now,
      object.spec != oldObject.spec
      || ({{ include "cel.selectorAnnotations" . }} + ['arnhook.dev/rebind-to']).exists(key,
        (key in now) != (key in was) || (key in now && now[key] != was[key]))
      || ((!has(object.metadata.finalizers) || size(object.metadata.finalizers) == 0)
        && (now != was || {{ include "cel.labels" "object" }} != {{ include "cel.labels" "oldObject" }})))))
{{- end }}

{{- /* Whether the update changes the `field` of spec that the enclosing macro names. */}}
{{- define "cel.fieldChanged" -}}
(field in {{ include "cel.spec" "object" }} ? object.spec[field] : '') != (field in {{ include "cel.spec" "oldObject" }} ? oldObject.spec[field] : '')
{{- end }}

{{- /* True if an annotation of ours is new or changed, so that there may be a warning to give. */}}
{{- define "cel.hasNewAnnotation" -}}
{{ include "cel.annotations" "object" }}.exists(key, key.startsWith('arnhook.dev/') && (
  request.operation == 'CREATE' || !has(oldObject.metadata.annotations) || !(key in oldObject.metadata.annotations)
  || object.metadata.annotations[key] != oldObject.metadata.annotations[key]))
{{- end }}

{{- /* True if there may be a warning to give, an inferred field to put back, a groupID to refuse or a rule to mend. */}}
{{- define "cel.canUseUs" -}}
{{ include "cel.hasNewAnnotation" . }}
|| {{ include "cel.referenceCanUseUs" (list (include "cel.networkingKeys" .) "cel.networkingValue") }}
|| {{ include "cel.hasBadGroupId" . }}
|| {{ include "cel.hasStalePorts" . }}
|| (request.operation == 'CREATE'
  ? request.kind.group == 'eks.amazonaws.com' || (has(object.spec.targetGroupName) && object.spec.targetGroupName != '')
  : ['targetType', 'ipAddressType', 'vpcID', 'targetGroupProtocol'].exists(field,
      field in oldObject.spec && (!(field in object.spec) || object.spec[field] == '')))
{{- end }}
