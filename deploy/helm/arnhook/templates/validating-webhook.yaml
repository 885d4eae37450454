apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "arnhook.registrationMetadata" . | nindent 2 }}
webhooks:
  {{- if include "arnhook.hasPolicy" . }}
  - name: policy.arnhook.dev
    failurePolicy: {{ eq .Values.policy.mode "enforce" | ternary "Fail" "Ignore" }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "arnhook.client" (list . "/validate") | nindent 4 }}
    {{- include "arnhook.bindingRules" . | nindent 4 }}
    matchConditions:
      - name: is-not-exempt
        expression: |-
          !(request.userInfo.username in {{ .Values.policy.exemptUsers | default list | toJson }})
          {{- with .Values.policy.exemptGroups }}
          && !(has(request.userInfo.groups) && request.userInfo.groups.exists(group, group in {{ toJson . }}))
          {{- end }}
      - name: sets-group-or-role
        expression: |-
          request.operation == 'CREATE' || ['targetGroupARN', 'iamRoleArnToAssume'].exists(field,
            {{ include "cel.fieldChanged" . }})
  {{- end }}
  {{- if .Values.serviceWarnings.enabled }}
  - name: load-balancer-name.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "arnhook.client" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
    matchConditions:
      - name: asks-for-a-name-or-several-certificates
        expression: |-
          [{{ include "cel.annotations" "object" }}].exists(annotations,
            'service.beta.kubernetes.io/aws-load-balancer-name' in annotations
            || 'service.kubernetes.io/aws-load-balancer-name' in annotations
            || ('arnhook.dev/certificate-domains' in annotations
              && {{ include "cel.annotationValue" (list "object" (include "cel.certificateField" .)) }}.contains(',')))
  {{- end }}
  # A mutating webhook that runs after arnhook can add an annotation, and arnhook is not called again to fill it in.
  # These two are called only then.
  - name: unfilled-rule.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "arnhook.client" (list . "/validate") | nindent 4 }}
    {{- include "arnhook.bindingRules" . | nindent 4 }}
    matchConditions:
      - name: is-not-the-controllers-own
        expression: |-
          !{{ include "cel.hasStackLabel" "object" | indent 10 | trim }}
      - name: has-the-annotation-and-no-rule
        expression: |-
          {{- include "cel.referenceIsUnfilled" (list (include "cel.networkingKeys" .) "cel.networkingValue") | nindent 10 }}
  - name: unfilled-certificates.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "arnhook.client" (list . "/validate") | nindent 4 }}
    {{- include "arnhook.certificateRules" . | nindent 4 }}
    matchConditions:
      - name: has-the-annotation-and-no-certificate
        expression: |-
          {{- include "cel.referenceIsUnfilled" (list (include "cel.certificateKeys" .) "cel.certificateValue") | nindent 10 }}
