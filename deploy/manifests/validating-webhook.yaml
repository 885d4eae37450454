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
  # A mutating webhook that runs after arnhook can add an annotation, and arnhook is not called again to fill it in.
  # These two are called only then.
  - name: unfilled-rule.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: 10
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
      - apiGroups: [elbv2.k8s.aws]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources: [targetgroupbindings]
        scope: Namespaced
      - apiGroups: [eks.amazonaws.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [targetgroupbindings]
        scope: Namespaced
    matchConditions:
      - name: is-not-the-controllers-own
        expression: |-
          !(has(object.metadata.labels) && type(object.metadata.labels) == map ? object.metadata.labels : {}).exists(key, key.matches(
            '^((ingress|service)[.](k8s[.]aws|eks[.]amazonaws[.]com)|gateway[.](k8s[.]aws|eks[.]amazonaws[.]com)[.][an]lb)/stack(-name)?$'))
      - name: has-the-annotation-and-no-rule
        expression: |-
          ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
          && [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] == ''
          && (request.operation == 'CREATE' || !(has(oldObject.metadata.deletionTimestamp)
            || (['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})) && [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] == '')
            || (has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers) && type(oldObject.metadata.finalizers) == list ? oldObject.metadata.finalizers : [])
            || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  ['elbv2.k8s.aws/checkpoint', 'elbv2.k8s.aws/checkpoint-timestamp'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))))
  - name: unfilled-certificates.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: 10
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
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ingresses]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
      - apiGroups: [elbv2.k8s.aws]
        apiVersions: [v1beta1]
        operations: [CREATE, UPDATE]
        resources: [ingressclassparams]
        scope: Cluster
      - apiGroups: [eks.amazonaws.com]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ingressclassparams]
        scope: Cluster
      - apiGroups: [gateway.k8s.aws]
        apiVersions: [v1, v1beta1]
        operations: [CREATE, UPDATE]
        resources: [loadbalancerconfigurations]
        scope: Namespaced
    matchConditions:
      - name: has-the-annotation-and-no-certificate
        expression: |-
          ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
          && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0]))[0] == ''
          && (request.operation == 'CREATE' || !(has(oldObject.metadata.deletionTimestamp)
            || (['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})) && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
                !(request.kind.kind in ['Ingress', 'Service'])
                ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
                  !(key in spec) || type(spec[key]) != list ? dyn('')
                  : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                    [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                        + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                      held.all(arns, size(arns) == 0) ? dyn('')
                      : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
                  : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
                : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0] == '')
            || (has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers) && type(oldObject.metadata.finalizers) == list ? oldObject.metadata.finalizers : [])
            || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  ['elbv2.k8s.aws/checkpoint', 'elbv2.k8s.aws/checkpoint-timestamp'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))))
