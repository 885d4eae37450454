{{- /* RBAC cannot limit a patch to a few keys. ValidatingAdmissionPolicy can, and is there from Kubernetes 1.30. */}}
{{- if and .Values.follow.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := printf "%s-follow" (include "arnhook.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [ingresses]}
      - {apiGroups: [elbv2.k8s.aws, eks.amazonaws.com], apiVersions: ["*"], operations: [UPDATE], resources: [ingressclassparams]}
      - {apiGroups: [gateway.k8s.aws], apiVersions: ["*"], operations: [UPDATE], resources: [loadbalancerconfigurations]}
  matchConditions:
    - name: is-arnhook
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "arnhook.serviceAccount" . }}'
  variables:
    - name: was
      expression: {{ include "cel.annotations" "oldObject" | quote }}
    - name: now
      expression: {{ include "cel.annotations" "object" | quote }}
    # The policy sees the object once the webhook has filled in the certificate.
    - name: field
      expression: {{ include "cel.certificateField" . | quote }}
    - name: isInSpec
      expression: {{ include "cel.certificateIsInSpec" . | quote }}
    - name: keys
      expression: "['arnhook.dev/followed'] + (variables.isInSpec ? [] : [variables.field])"
    - name: specs
      expression: "[oldObject, object].map(side, has(side.spec) ? dyn(side.spec) : dyn({}))"
    - name: listeners
      expression: "variables.specs.map(spec, has(spec.listenerConfigurations) ? dyn(spec.listenerConfigurations) : dyn([]))"
  validations:
    - message: arnhook may only refresh the certificate of an object that has arnhook.dev/certificate-domains
      reason: Forbidden
      expression: |-
        'arnhook.dev/certificate-domains' in variables.was
        && variables.now.all(key, key in variables.keys || (key in variables.was && variables.was[key] == variables.now[key]))
        && variables.was.all(key, key in variables.now)
        && (variables.isInSpec
          ? variables.specs.all(one, variables.specs.all(other, one.all(key, key == variables.field || (key in other && one[key] == other[key]))))
          : object.spec == oldObject.spec)
        && variables.listeners[0].map(entry, entry.protocolPort) == variables.listeners[1].map(entry, entry.protocolPort)
        && variables.listeners.all(ones, variables.listeners.all(others, ones.all(one, others.exists(other,
          one.protocolPort == other.protocolPort && (one.map(key, key) + other.map(key, key)).all(key,
            key in ['defaultCertificate', 'certificates'] || (key in one && key in other && one[key] == other[key]))))))
        {{- range list "labels" "finalizers" "ownerReferences" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "arnhook.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
