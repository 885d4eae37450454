{{- /*
The matchConditions for bindings, in CEL. They mirror src/kinds/binding/rules/plan.rs, and a test holds them to it.
They read fields through _fields.tpl. `[x].exists(name, …)` is CEL's way of giving x a name.
*/}}

{{- /* True if spec.targetGroupARN is an ARN, not a name. Takes a list: the root, and "object" or "oldObject". */}}
{{- define "cel.hasRealArn" -}}
[{{ include "cel.spec" (last .) }}].exists(spec,
  {{ include "cel.text" "spec.targetGroupARN" }}.matches('{{ (first .).Files.Get "arn-pattern.txt" | trim }}'))
{{- end }}

{{- /* True if "object" or "oldObject" has a name in spec.targetGroupName. */}}
{{- define "cel.hasNameField" -}}
[{{ include "cel.spec" . }}].exists(spec, {{ include "cel.text" "spec.targetGroupName" }} != '')
{{- end }}

{{- /* The list of annotations that say which group a binding means. */}}
{{- define "cel.selectorAnnotations" -}}
['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags']
{{- end }}

{{- /* True if "object" or "oldObject" has a label with which the controller marks the bindings that it makes. */}}
{{- define "cel.hasStackLabel" -}}
{{ include "cel.labels" . }}.exists(key, key.matches(
  '^((ingress|service)[.](k8s[.]aws|eks[.]amazonaws[.]com)|gateway[.](k8s[.]aws|eks[.]amazonaws[.]com)[.][an]lb)/stack(-name)?$'))
{{- end }}

{{- /* True if "object" or "oldObject" has spec.targetGroupName, or an annotation of ours other than rebind-to. */}}
{{- define "cel.addressesArnhook" -}}
({{ include "cel.annotations" . }}.exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
  || {{ include "cel.hasNameField" . }})
{{- end }}

{{- /*
True for every create. True for an update, unless the stored binding has no ARN or is the controller's own. A binding is
the controller's own if it has the controller's label, and neither version of it has a selector or an annotation of ours.
*/}}
{{- define "cel.isOurConcern" -}}
request.operation == 'CREATE' || (
  {{ include "cel.hasRealArn" (list . "oldObject") | indent 2 | trim }}
  && (!{{ include "cel.hasStackLabel" "oldObject" | indent 4 | trim }}
    || {{ include "cel.addressesArnhook" "oldObject" | indent 4 | trim }}
    || {{ include "cel.addressesArnhook" "object" | indent 4 | trim }}
    || ([{{ include "cel.spec" "object" }}].exists(spec, {{ include "cel.text" "spec.targetGroupARN" }} != '')
      && !{{ include "cel.hasRealArn" (list . "object") | indent 6 | trim }})))
{{- end }}

{{- /* True if the request must fail while arnhook is down, because it would be stored wrong. */}}
{{- define "cel.needsUs" -}}
!{{ include "cel.hasRealArn" (list . "object") }}
|| {{ include "cel.arnNeedsChecking" . }}
|| {{ include "cel.wouldBeLost" . }}
|| {{ include "cel.hasNewRequest" . }}
|| {{ include "cel.referenceNeedsUs" (list (include "cel.networkingKeys" .) "cel.networkingValue") }}
{{- end }}

{{- /*
For a binding that has an ARN. It is true in three cases:
- A create also has a selector annotation.
- An update changes the ARN of a binding that is being deleted.
- Any other update has a selector, and changes the selector, the role, or a field that describes the group.
*/}}
{{- define "cel.arnNeedsChecking" -}}
[{{ include "cel.annotations" "object" }}].exists(annotations,
  [{{ include "cel.selectorAnnotations" . }}.exists(key, key in annotations)].exists(hasSelectorAnnotation,
    request.operation == 'CREATE' ? hasSelectorAnnotation
    : has(oldObject.metadata.deletionTimestamp) ? ['targetGroupARN'].exists(field, {{ include "cel.fieldChanged" . }})
    : (hasSelectorAnnotation || {{ include "cel.hasNameField" "object" }})
      && ({{ include "cel.bringsAnnotation" (print "key in " (include "cel.selectorAnnotations" .)) | indent 8 | trim }}
        || ['targetGroupARN', 'targetGroupName', 'targetType', 'ipAddressType', 'vpcID'].exists(field,
          field in {{ include "cel.spec" "object" }}
          && (!(field in {{ include "cel.spec" "oldObject" }}) || object.spec[field] != oldObject.spec[field]))
        || ['iamRoleArnToAssume', 'assumeRoleExternalId'].exists(field, {{ include "cel.fieldChanged" . }}))))
{{- end }}

{{- /*
True if the request sets or changes rebind-to. A server without --rebind must get the chance to drop it, or it would
start a rebind on the day that rebinding is turned on.
*/}}
{{- define "cel.hasNewRequest" -}}
{{ include "cel.bringsAnnotation" "key == 'arnhook.dev/rebind-to'" }}
{{- end }}

{{- /*
True for an update that a rebind could not carry over to the new binding. The stored binding must be being deleted, and
have opted in or have rebind-to. The update must then change the spec, a selector or rebind-to. Or it must drop the
last finalizer and also change a label or an annotation, because such an update is never stored.
*/}}
{{- define "cel.wouldBeLost" -}}
(request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp)
  && [{{ include "cel.annotations" "oldObject" }}].exists(was,
    ('arnhook.dev/rebind' in was && was['arnhook.dev/rebind'].trim() == 'true') || 'arnhook.dev/rebind-to' in was)
  && ({{ include "cel.spec" "object" }} != {{ include "cel.spec" "oldObject" }}
    || {{ include "cel.annotationsChange" (print "(" (include "cel.selectorAnnotations" .) " + ['arnhook.dev/rebind-to'])") | indent 4 | trim }}
    || (size({{ include "cel.finalizers" "object" }}) == 0
      && ({{ include "cel.annotations" "object" }} != {{ include "cel.annotations" "oldObject" }}
        || {{ include "cel.labels" "object" }} != {{ include "cel.labels" "oldObject" }}))))
{{- end }}

{{- /* True if the update changes the field of spec whose name is in the CEL variable `field`. An absent field counts as ''. */}}
{{- define "cel.fieldChanged" -}}
(field in {{ include "cel.spec" "object" }} ? object.spec[field] : '') != (field in {{ include "cel.spec" "oldObject" }} ? oldObject.spec[field] : '')
{{- end }}

{{- /* True if the request brings a new or changed annotation of ours, which may deserve a warning. */}}
{{- define "cel.hasNewAnnotation" -}}
{{ include "cel.bringsAnnotation" "key.startsWith('arnhook.dev/')" }}
{{- end }}

{{- /*
True if arnhook may have something to add to a request that can also go on without it: a warning, a rule to check or to
correct, or a dropped field to put back. A create counts if it is Auto Mode's, or has spec.targetGroupName beside its ARN.
*/}}
{{- define "cel.canUseUs" -}}
{{ include "cel.hasNewAnnotation" . }}
|| {{ include "cel.referenceCanUseUs" (list (include "cel.networkingKeys" .) "cel.networkingValue") }}
|| {{ include "cel.hasBadGroupId" . }}
|| {{ include "cel.hasStalePorts" . }}
|| (request.operation == 'CREATE'
  ? request.kind.group == 'eks.amazonaws.com' || {{ include "cel.hasNameField" "object" }}
  : ['targetType', 'ipAddressType', 'vpcID', 'targetGroupProtocol'].exists(field,
      field in {{ include "cel.spec" "oldObject" }} && (!(field in {{ include "cel.spec" "object" }}) || object.spec[field] == '')))
{{- end }}
