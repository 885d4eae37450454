apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "arnhook.registrationMetadata" . | nindent 2 }}
webhooks:
  # Warnings, and inferred fields to put back. It is first so that it never sees what the other has patched.
  - name: assist.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "arnhook.client" (list . "/mutate") | nindent 4 }}
    {{- include "arnhook.bindingRules" . | nindent 4 }}
    matchConditions:
      - name: is-our-concern
        expression: |-
          {{- include "cel.isOurConcern" . | nindent 10 }}
      - name: is-right-without-us
        expression: |-
          !({{ include "cel.needsUs" . | indent 10 | trim }})
      - name: can-use-us
        expression: |-
          {{- include "cel.canUseUs" . | nindent 10 }}
  # A name to resolve, an ARN to put back, or a change to what the binding asks for.
  - name: resolve.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "arnhook.client" (list . "/mutate") | nindent 4 }}
    {{- include "arnhook.bindingRules" . | nindent 4 }}
    matchConditions:
      - name: is-our-concern
        expression: |-
          {{- include "cel.isOurConcern" . | nindent 10 }}
      - name: needs-us
        expression: |-
          {{- include "cel.needsUs" . | nindent 10 }}
  # The same two for the kinds that take certificates. Neither is called for an object that has no annotation of ours.
  - name: assist-certificates.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "arnhook.client" (list . "/mutate") | nindent 4 }}
    {{- include "arnhook.certificateRules" . | nindent 4 }}
    matchConditions:
      - name: is-right-without-us
        expression: |-
          !{{ include "cel.certificateNeedsUs" . | indent 10 | trim }}
      - name: can-use-us
        expression: |-
          {{- include "cel.certificateCanUseUs" . | nindent 10 }}
  # Without its certificate a listener would serve plaintext, so this one fails closed.
  - name: certificates.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "arnhook.client" (list . "/mutate") | nindent 4 }}
    {{- include "arnhook.certificateRules" . | nindent 4 }}
    matchConditions:
      - name: needs-us
        expression: |-
          {{- include "cel.certificateNeedsUs" . | nindent 10 }}
