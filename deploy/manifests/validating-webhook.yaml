# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: 00-arnhook
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
webhooks:
  - name: load-balancer-name.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: arnhook
        namespace: "arnhook"
        path: /validate
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
    matchConditions:
      - name: asks-for-a-name-or-several-certificates
        expression: |-
          [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(annotations,
            'service.beta.kubernetes.io/aws-load-balancer-name' in annotations
            || 'service.kubernetes.io/aws-load-balancer-name' in annotations
            || ('arnhook.dev/certificate-domains' in annotations
              && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0].contains(',')))
