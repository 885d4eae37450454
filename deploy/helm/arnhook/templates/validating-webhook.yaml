{{- if or (include "arnhook.hasPolicy" .) .Values.serviceWarnings.enabled }}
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
{{- end }}
