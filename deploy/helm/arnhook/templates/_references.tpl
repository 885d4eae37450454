{{- /*
The matchConditions for references, in CEL. A reference is a certificate or a security group rule that arnhook fills
in. They mirror src/kinds/reference/mod.rs, and a test holds them to it. They read fields through _fields.tpl.

Those named cel.reference… take a list: the annotations that ask for the reference, and the name of a template that
gives its value. That value is '' if the object has none.
*/}}

{{- /* True if the object has one of the annotations. Takes a list: the annotations, and "object" or "oldObject". */}}
{{- define "cel.asks" -}}
{{ first . }}.exists(key, key in {{ include "cel.annotations" (last .) }})
{{- end }}

{{- /*
True if the reference must be looked up or put back:
- A create has the annotation.
- An update has the annotation, and changes it, sets refresh or followed anew, or changes the value. It also counts if
  no value is stored yet.
- An update drops both the annotation and the value.
It is false for an object that is being deleted.
*/}}
{{- define "cel.referenceNeedsUs" -}}
{{- $keys := first . }}
{{- $now := include (last .) "object" }}
{{- $was := include (last .) "oldObject" -}}
(request.operation == 'CREATE' ? {{ include "cel.asks" (list $keys "object") }}
  : !has(oldObject.metadata.deletionTimestamp) && ({{ include "cel.asks" (list $keys "object") }}
    ? {{ include "cel.annotationsChange" $keys | indent 6 | trim }}
      || {{ include "cel.bringsAnnotation" "key in ['arnhook.dev/refresh', 'arnhook.dev/followed'] && now[key] != ''" | indent 6 | trim }}
      || [{{ $was }}].exists(was, was == '' || was !=
        {{ $now }})
    : {{ include "cel.asks" (list $keys "oldObject") }}
      && {{ $was }} != ''
      && {{ $now }} == ''))
{{- end }}

{{- /*
True if an update drops the annotation, which deserves a warning. For an object that is being deleted, it is true if
the update drops the value, which arnhook puts back if it is up.
*/}}
{{- define "cel.referenceCanUseUs" -}}
(request.operation == 'UPDATE' && (has(oldObject.metadata.deletionTimestamp)
  ? ({{ include "cel.asks" (list (first .) "object") }}
      || {{ include "cel.asks" (list (first .) "oldObject") }})
    && {{ include (last .) "object" }} == ''
    && {{ include (last .) "oldObject" }} != ''
  : {{ include "cel.asks" (list (first .) "oldObject") }}
    && !{{ include "cel.asks" (list (first .) "object") }}))
{{- end }}

{{- /*
True if the object, after all mutating webhooks, has the annotation and no value. A webhook that runs after arnhook has
then added the annotation or removed the value. It is false in these cases, so that the controller is never held up:
- The object is being deleted, or was already stored like that.
- The update changes the finalizers or the controller's checkpoint.
*/}}
{{- define "cel.referenceIsUnfilled" -}}
{{- $keys := first . -}}
{{ include "cel.asks" (list $keys "object") }}
&& {{ include (last .) "object" }} == ''
&& (request.operation == 'CREATE' || !(has(oldObject.metadata.deletionTimestamp)
  || ({{ include "cel.asks" (list $keys "oldObject") }} && {{ include (last .) "oldObject" | indent 4 | trim }} == '')
  || {{ include "cel.finalizers" "object" }} != {{ include "cel.finalizers" "oldObject" }}
  || {{ include "cel.annotationsChange" "['elbv2.k8s.aws/checkpoint', 'elbv2.k8s.aws/checkpoint-timestamp']" | indent 4 | trim }}))
{{- end }}

{{- /* The list of annotations that ask for certificates. */}}
{{- define "cel.certificateKeys" -}}
['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags']
{{- end }}

{{- /* The annotation, or the key of the spec, in which this kind of object keeps its certificates. */}}
{{- define "cel.certificateField" -}}
{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]
{{- end }}

{{- /* An annotation's value, or '' if it is absent or blank. Takes a list: "object" or "oldObject", and the key. */}}
{{- define "cel.annotationValue" -}}
[{{ last . }}].map(name, name in {{ include "cel.annotations" (first .) }} && {{ first . }}.metadata.annotations[name].trim() != '' ? {{ first . }}.metadata.annotations[name] : '')[0]
{{- end }}

{{- /* True for the custom resources, which keep their certificates in the spec. */}}
{{- define "cel.certificateIsInSpec" -}}
!(request.kind.kind in ['Ingress', 'Service'])
{{- end }}

{{- /*
The certificates in the given list of listeners, or '' if no HTTPS or TLS listener has any. Two lists give equal values
if they hold the same ARNs and agree on whether there is a TLS listener. Listeners with the same ARNs count as one.
*/}}
{{- define "cel.listenersValue" -}}
[{{ . }}.filter(entry, type(entry) == map && {{ include "cel.text" "entry.protocolPort" }}.matches('^(HTTPS|TLS):'))].map(secure,
  [secure.map(entry, ([dyn({{ include "cel.text" "entry.defaultCertificate" }})]
      + {{ include "cel.list" "entry.certificates" }}).filter(arn, arn != ''))].map(held,
    held.all(arns, size(arns) == 0) ? dyn('')
    : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
{{- end }}

{{- /* The certificates of "object" or "oldObject", or '' if it has none. */}}
{{- define "cel.certificateValue" -}}
[{{ include "cel.certificateField" . }}].map(key,
  {{ include "cel.certificateIsInSpec" . }}
  ? [{{ include "cel.spec" . }}].map(spec,
    !(key in spec) || type(spec[key]) != list ? dyn('')
    : key == 'listenerConfigurations' ? {{ include "cel.listenersValue" "spec[key]" | indent 4 | trim }}
    : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
  : dyn({{ include "cel.annotationValue" (list . "key") }}))[0]
{{- end }}

{{- /* True if an update of a custom resource changes its finalizers, and neither its spec nor its annotations. The controller writes those. */}}
{{- define "cel.isFinalizerWrite" -}}
({{ include "cel.certificateIsInSpec" . }} && request.operation == 'UPDATE'
  && {{ include "cel.finalizers" "object" }} != {{ include "cel.finalizers" "oldObject" }}
  && {{ include "cel.spec" "object" }} == {{ include "cel.spec" "oldObject" }}
  && {{ include "cel.annotations" "object" }} == {{ include "cel.annotations" "oldObject" }})
{{- end }}

{{- /* True if the certificates must be looked up or put back. The controller's finalizer writes never wait for that. */}}
{{- define "cel.certificateNeedsUs" -}}
({{ include "cel.referenceNeedsUs" (list (include "cel.certificateKeys" .) "cel.certificateValue") }}
  && !{{ include "cel.isFinalizerWrite" . }})
{{- end }}

{{- /* True if arnhook may have a warning to give, or certificates to put back on an object that is being deleted. */}}
{{- define "cel.certificateCanUseUs" -}}
{{ include "cel.hasNewAnnotation" . }}
|| {{ include "cel.referenceCanUseUs" (list (include "cel.certificateKeys" .) "cel.certificateValue") }}
{{- end }}

{{- /* The list of annotations that ask for a security group rule. */}}
{{- define "cel.networkingKeys" -}}
['arnhook.dev/allow-from-load-balancer']
{{- end }}

{{- /* The spec.networking of "object" or "oldObject", or '' if it holds no rule. */}}
{{- define "cel.networkingValue" -}}
[{{ include "cel.spec" . }}].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0]
{{- end }}

{{- /* True if spec.networking is new or changed, and has a groupID that is not the ID of a security group. */}}
{{- define "cel.hasBadGroupId" -}}
[{{ include "cel.networkingValue" "object" }}].exists(now,
  type(now) == map && (request.operation == 'CREATE' || now != {{ include "cel.networkingValue" "oldObject" }})
  && {{ include "cel.list" "now.ingress" }}.exists(rule, type(rule) == map
    && {{ include "cel.list" "rule.from" }}.exists(peer, type(peer) == map
      && [{{ include "cel.map" "peer.securityGroup" }}].exists(group,
        has(group.groupID) && type(group.groupID) == string && !group.groupID.matches('^sg-[0-9a-f]+$')))))
{{- end }}

{{- /*
True if the stored rule opens other ports than its annotation gives. Both are compared as the annotation spells them.
The stored object has passed the schema, so its fields have the right types.
*/}}
{{- define "cel.hasStalePorts" -}}
(request.operation == 'UPDATE' && {{ include "cel.asks" (list (include "cel.networkingKeys" .) "oldObject") }}
  && has(oldObject.spec.networking) && has(oldObject.spec.networking.ingress)
  && [oldObject.metadata.annotations[{{ include "cel.networkingKeys" . }}[0]].lowerAscii()
      .findAll('[a-z0-9-]+( */ *[a-z]+)?').map(port, port.replace(' ', '').replace('/tcp', ''))].exists(wanted,
    oldObject.spec.networking.ingress.exists(rule, !has(rule.ports) || [rule.ports.map(entry,
        (has(entry.port) ? string(entry.port) : 'all') + (has(entry.protocol) && entry.protocol == 'UDP' ? '/udp' : ''))
      ].exists(open, open.exists(port, !(port in wanted)) || wanted.exists(port, !(port in open))))))
{{- end }}
