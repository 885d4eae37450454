{{- /*
The matchConditions for references, in CEL. They mirror src/kinds/reference/mod.rs. Each takes a list: the
annotations that ask for the reference, and the name of a template that gives its value, or '' if it has none.
*/}}

{{- /* Takes a list: the annotations, and "object" or "oldObject". */}}
{{- define "cel.asks" -}}
(has({{ last . }}.metadata.annotations) && {{ first . }}.exists(key, key in {{ last . }}.metadata.annotations))
{{- end }}

{{- /* True if it takes a lookup, or if its value was dropped, emptied or changed. */}}
{{- define "cel.referenceNeedsUs" -}}
{{- $keys := first . }}
{{- $now := include (last .) "object" }}
{{- $was := include (last .) "oldObject" -}}
(request.operation == 'CREATE' ? {{ include "cel.asks" (list $keys "object") }}
  : !has(oldObject.metadata.deletionTimestamp) && ({{ include "cel.asks" (list $keys "object") }}
    ? [{{ include "cel.annotations" "oldObject" }}].exists(was, [object.metadata.annotations].exists(now,
        {{ $keys }}.exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))
        || ['arnhook.dev/refresh', 'arnhook.dev/followed'].exists(key,
          key in now && now[key] != '' && (!(key in was) || now[key] != was[key]))))
      || [{{ $was }}].exists(was, was == '' || was !=
        {{ $now }})
    : {{ include "cel.asks" (list $keys "oldObject") }}
      && {{ $was }} != ''
      && {{ $now }} == ''))
{{- end }}

{{- /* True if it has lost its annotation, or is being deleted and has lost its value. */}}
{{- define "cel.referenceCanUseUs" -}}
(request.operation == 'UPDATE' && (has(oldObject.metadata.deletionTimestamp)
  ? ({{ include "cel.asks" (list (first .) "object") }}
      || {{ include "cel.asks" (list (first .) "oldObject") }})
    && {{ include (last .) "object" }} == ''
    && {{ include (last .) "oldObject" }} != ''
  : {{ include "cel.asks" (list (first .) "oldObject") }}
    && !{{ include "cel.asks" (list (first .) "object") }}))
{{- end }}

{{- define "cel.certificateKeys" -}}
['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags']
{{- end }}

{{- /* The annotation or the key of the spec that arnhook fills in. */}}
{{- define "cel.certificateField" -}}
{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]
{{- end }}

{{- /* Takes a list: "object" or "oldObject", and the key. */}}
{{- define "cel.annotationValue" -}}
[{{ last . }}].map(name, name in {{ include "cel.annotations" (first .) }} && {{ first . }}.metadata.annotations[name].trim() != '' ? {{ first . }}.metadata.annotations[name] : '')[0]
{{- end }}

{{- define "cel.certificateIsInSpec" -}}
!(request.kind.kind in ['Ingress', 'Service'])
{{- end }}

{{- /* Takes the list. Its value is the ARNs that all entries share, or else those of each, and whether any is for TLS. */}}
{{- define "cel.listenersValue" -}}
[{{ . }}.filter(entry, type(entry) == map && has(entry.protocolPort) && type(entry.protocolPort) == string
    && entry.protocolPort.matches('^(HTTPS|TLS):'))].map(secure,
  [secure.map(entry, ((has(entry.defaultCertificate) ? [entry.defaultCertificate] : [])
      + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
    held.all(arns, size(arns) == 0) ? dyn('')
    : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
{{- end }}

{{- define "cel.certificateValue" -}}
[{{ include "cel.certificateField" . }}].map(key,
  {{ include "cel.certificateIsInSpec" . }}
  ? [{{ include "cel.spec" . }}].map(spec,
    !(key in spec) || type(spec[key]) != list ? dyn('')
    : key == 'listenerConfigurations' ? {{ include "cel.listenersValue" "spec[key]" | indent 4 | trim }}
    : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
  : dyn({{ include "cel.annotationValue" (list . "key") }}))[0]
{{- end }}

{{- /* True for what the controller writes on a custom resource, which never waits for a value. */}}
{{- define "cel.isFinalizerWrite" -}}
({{ include "cel.certificateIsInSpec" . }} && request.operation == 'UPDATE'
  && (has(object.metadata.finalizers) ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers) ? oldObject.metadata.finalizers : [])
  && {{ include "cel.spec" "object" }} == {{ include "cel.spec" "oldObject" }}
  && {{ include "cel.annotations" "object" }} == {{ include "cel.annotations" "oldObject" }})
{{- end }}

{{- define "cel.certificateNeedsUs" -}}
({{ include "cel.referenceNeedsUs" (list (include "cel.certificateKeys" .) "cel.certificateValue") }}
  && !{{ include "cel.isFinalizerWrite" . }})
{{- end }}

{{- define "cel.certificateCanUseUs" -}}
{{ include "cel.hasNewAnnotation" . }}
|| {{ include "cel.referenceCanUseUs" (list (include "cel.certificateKeys" .) "cel.certificateValue") }}
{{- end }}

{{- define "cel.networkingKeys" -}}
['arnhook.dev/allow-from-load-balancer']
{{- end }}

{{- define "cel.networkingValue" -}}
[{{ include "cel.spec" . }}].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0]
{{- end }}

{{- /* True for a new groupID that is not the ID of a security group. */}}
{{- define "cel.hasBadGroupId" -}}
[{{ include "cel.networkingValue" "object" }}].exists(now,
  type(now) == map && 'ingress' in now && type(now.ingress) == list
  && (request.operation == 'CREATE' || now != {{ include "cel.networkingValue" "oldObject" }})
  && now.ingress.exists(rule, has(rule.from) && rule.from.exists(peer,
    has(peer.securityGroup) && has(peer.securityGroup.groupID) && !peer.securityGroup.groupID.matches('^sg-[0-9a-f]+$'))))
{{- end }}

{{- /* True if the stored rule's ports are not those of its annotation. Both are compared as the annotation spells them. */}}
{{- define "cel.hasStalePorts" -}}
(request.operation == 'UPDATE' && {{ include "cel.asks" (list (include "cel.networkingKeys" .) "oldObject") }}
  && has(oldObject.spec.networking) && has(oldObject.spec.networking.ingress)
  && [oldObject.metadata.annotations[{{ include "cel.networkingKeys" . }}[0]].lowerAscii()
      .findAll('[a-z0-9-]+( */ *[a-z]+)?').map(port, port.replace(' ', '').replace('/tcp', ''))].exists(wanted,
    oldObject.spec.networking.ingress.exists(rule, !has(rule.ports) || [rule.ports.map(entry,
        (has(entry.port) ? string(entry.port) : 'all') + (has(entry.protocol) && entry.protocol == 'UDP' ? '/udp' : ''))
      ].exists(open, open.exists(port, !(port in wanted)) || wanted.exists(port, !(port in open))))))
{{- end }}
