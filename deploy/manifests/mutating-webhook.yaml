# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: 00-arnhook
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
webhooks:
  # Warnings, and inferred fields to put back. It is first so that it never sees what the other has patched.
  - name: assist.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: arnhook
        namespace: "arnhook"
        path: /mutate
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
      - name: is-our-concern
        expression: |-
          request.operation == 'CREATE' || (
            [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].exists(spec,
              (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$'))
            && (!(has(oldObject.metadata.labels) && type(oldObject.metadata.labels) == map ? oldObject.metadata.labels : {}).exists(key, key.matches(
                '^((ingress|service)[.](k8s[.]aws|eks[.]amazonaws[.]com)|gateway[.](k8s[.]aws|eks[.]amazonaws[.]com)[.][an]lb)/stack(-name)?$'))
              || ((has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}).exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
                || [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
              || ((has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}).exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
                || [(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
              || ([(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '') != '')
                && ![(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec,
                  (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$')))))
      - name: is-right-without-us
        expression: |-
          !(![(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec,
            (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$'))
          || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(annotations,
            [['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'].exists(key, key in annotations)].exists(hasSelectorAnnotation,
              request.operation == 'CREATE' ? hasSelectorAnnotation
              : has(oldObject.metadata.deletionTimestamp) ? ['targetGroupARN'].exists(field, (field in (has(object.spec) && type(object.spec) == map ? object.spec : {}) ? object.spec[field] : '') != (field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {}) ? oldObject.spec[field] : ''))
              : (hasSelectorAnnotation || [(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
                && ([(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    now.exists(key, key in ['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'] && (request.operation == 'CREATE'
                      || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                  || ['targetGroupARN', 'targetGroupName', 'targetType', 'ipAddressType', 'vpcID'].exists(field,
                    field in (has(object.spec) && type(object.spec) == map ? object.spec : {})
                    && (!(field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})) || object.spec[field] != oldObject.spec[field]))
                  || ['iamRoleArnToAssume', 'assumeRoleExternalId'].exists(field, (field in (has(object.spec) && type(object.spec) == map ? object.spec : {}) ? object.spec[field] : '') != (field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {}) ? oldObject.spec[field] : '')))))
          || (request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp)
            && [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
              ('arnhook.dev/rebind' in was && was['arnhook.dev/rebind'].trim() == 'true') || 'arnhook.dev/rebind-to' in was)
            && ((has(object.spec) && type(object.spec) == map ? object.spec : {}) != (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  (['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'] + ['arnhook.dev/rebind-to']).exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
              || (size((has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : [])) == 0
                && ((has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})
                  || (has(object.metadata.labels) && type(object.metadata.labels) == map ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) && type(oldObject.metadata.labels) == map ? oldObject.metadata.labels : {})))))
          || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
            now.exists(key, key == 'arnhook.dev/rebind-to' && (request.operation == 'CREATE'
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
          || (request.operation == 'CREATE' ? ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
            : !has(oldObject.metadata.deletionTimestamp) && (['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
              ? [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                  [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    ['arnhook.dev/allow-from-load-balancer'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
                || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  now.exists(key, key in ['arnhook.dev/refresh', 'arnhook.dev/followed'] && now[key] != '' && (request.operation == 'CREATE'
                    || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                || [[(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0]].exists(was, was == '' || was !=
                  [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0])
              : ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
                && [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] != ''
                && [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] == '')))
      - name: can-use-us
        expression: |-
          [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
            now.exists(key, key.startsWith('arnhook.dev/') && (request.operation == 'CREATE'
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
          || (request.operation == 'UPDATE' && (has(oldObject.metadata.deletionTimestamp)
            ? (['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
                || ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})))
              && [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] == ''
              && [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] != ''
            : ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
              && !['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))))
          || [[(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0]].exists(now,
            type(now) == map && (request.operation == 'CREATE' || now != [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0])
            && (has(now.ingress) && type(now.ingress) == list ? now.ingress : []).exists(rule, type(rule) == map
              && (has(rule.from) && type(rule.from) == list ? rule.from : []).exists(peer, type(peer) == map
                && [(has(peer.securityGroup) && type(peer.securityGroup) == map ? peer.securityGroup : {})].exists(group,
                  has(group.groupID) && type(group.groupID) == string && !group.groupID.matches('^sg-[0-9a-f]+$')))))
          || (request.operation == 'UPDATE' && ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
            && has(oldObject.spec.networking) && has(oldObject.spec.networking.ingress)
            && [oldObject.metadata.annotations[['arnhook.dev/allow-from-load-balancer'][0]].lowerAscii()
                .findAll('[a-z0-9-]+( */ *[a-z]+)?').map(port, port.replace(' ', '').replace('/tcp', ''))].exists(wanted,
              oldObject.spec.networking.ingress.exists(rule, !has(rule.ports) || [rule.ports.map(entry,
                  (has(entry.port) ? string(entry.port) : 'all') + (has(entry.protocol) && entry.protocol == 'UDP' ? '/udp' : ''))
                ].exists(open, open.exists(port, !(port in wanted)) || wanted.exists(port, !(port in open))))))
          || (request.operation == 'CREATE'
            ? request.kind.group == 'eks.amazonaws.com' || [(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != '')
            : ['targetType', 'ipAddressType', 'vpcID', 'targetGroupProtocol'].exists(field,
                field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {}) && (!(field in (has(object.spec) && type(object.spec) == map ? object.spec : {})) || object.spec[field] == '')))
  # A name to resolve, an ARN to put back, or a change to what the binding asks for.
  - name: resolve.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: arnhook
        namespace: "arnhook"
        path: /mutate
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
      - name: is-our-concern
        expression: |-
          request.operation == 'CREATE' || (
            [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].exists(spec,
              (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$'))
            && (!(has(oldObject.metadata.labels) && type(oldObject.metadata.labels) == map ? oldObject.metadata.labels : {}).exists(key, key.matches(
                '^((ingress|service)[.](k8s[.]aws|eks[.]amazonaws[.]com)|gateway[.](k8s[.]aws|eks[.]amazonaws[.]com)[.][an]lb)/stack(-name)?$'))
              || ((has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}).exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
                || [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
              || ((has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}).exists(key, key.startsWith('arnhook.dev/') && key != 'arnhook.dev/rebind-to')
                || [(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
              || ([(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '') != '')
                && ![(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec,
                  (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$')))))
      - name: needs-us
        expression: |-
          ![(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec,
            (has(spec.targetGroupARN) && type(spec.targetGroupARN) == string ? spec.targetGroupARN : '').matches('^arn:[a-z][a-z0-9-]*:elasticloadbalancing:[a-z0-9-]+:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,64}$'))
          || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(annotations,
            [['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'].exists(key, key in annotations)].exists(hasSelectorAnnotation,
              request.operation == 'CREATE' ? hasSelectorAnnotation
              : has(oldObject.metadata.deletionTimestamp) ? ['targetGroupARN'].exists(field, (field in (has(object.spec) && type(object.spec) == map ? object.spec : {}) ? object.spec[field] : '') != (field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {}) ? oldObject.spec[field] : ''))
              : (hasSelectorAnnotation || [(has(object.spec) && type(object.spec) == map ? object.spec : {})].exists(spec, (has(spec.targetGroupName) && type(spec.targetGroupName) == string ? spec.targetGroupName : '') != ''))
                && ([(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    now.exists(key, key in ['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'] && (request.operation == 'CREATE'
                      || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                  || ['targetGroupARN', 'targetGroupName', 'targetType', 'ipAddressType', 'vpcID'].exists(field,
                    field in (has(object.spec) && type(object.spec) == map ? object.spec : {})
                    && (!(field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})) || object.spec[field] != oldObject.spec[field]))
                  || ['iamRoleArnToAssume', 'assumeRoleExternalId'].exists(field, (field in (has(object.spec) && type(object.spec) == map ? object.spec : {}) ? object.spec[field] : '') != (field in (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {}) ? oldObject.spec[field] : '')))))
          || (request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp)
            && [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
              ('arnhook.dev/rebind' in was && was['arnhook.dev/rebind'].trim() == 'true') || 'arnhook.dev/rebind-to' in was)
            && ((has(object.spec) && type(object.spec) == map ? object.spec : {}) != (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  (['arnhook.dev/target-group-name', 'arnhook.dev/target-group-tags'] + ['arnhook.dev/rebind-to']).exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
              || (size((has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : [])) == 0
                && ((has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})
                  || (has(object.metadata.labels) && type(object.metadata.labels) == map ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) && type(oldObject.metadata.labels) == map ? oldObject.metadata.labels : {})))))
          || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
            now.exists(key, key == 'arnhook.dev/rebind-to' && (request.operation == 'CREATE'
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
          || (request.operation == 'CREATE' ? ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
            : !has(oldObject.metadata.deletionTimestamp) && (['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
              ? [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                  [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    ['arnhook.dev/allow-from-load-balancer'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
                || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  now.exists(key, key in ['arnhook.dev/refresh', 'arnhook.dev/followed'] && now[key] != '' && (request.operation == 'CREATE'
                    || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                || [[(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0]].exists(was, was == '' || was !=
                  [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0])
              : ['arnhook.dev/allow-from-load-balancer'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
                && [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] != ''
                && [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec, 'networking' in spec && !(dyn(spec.networking) in [dyn(null), dyn({}), dyn({'ingress': []}), dyn({'ingress': null})]) ? dyn(spec.networking) : dyn(''))[0] == ''))
  # The same two for the kinds that take certificates. Neither is called for an object that has no annotation of ours.
  - name: assist-certificates.arnhook.dev
    failurePolicy: Ignore
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: arnhook
        namespace: "arnhook"
        path: /mutate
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
      - name: is-right-without-us
        expression: |-
          !((request.operation == 'CREATE' ? ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
            : !has(oldObject.metadata.deletionTimestamp) && (['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
              ? [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                  [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
                || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  now.exists(key, key in ['arnhook.dev/refresh', 'arnhook.dev/followed'] && now[key] != '' && (request.operation == 'CREATE'
                    || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                || [[{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0]].exists(was, was == '' || was !=
                  [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0]))[0])
              : ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
                && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0] != ''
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
            : dyn([key].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0]))[0] == ''))
            && !(!(request.kind.kind in ['Ingress', 'Service']) && request.operation == 'UPDATE'
            && (has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers) && type(oldObject.metadata.finalizers) == list ? oldObject.metadata.finalizers : [])
            && (has(object.spec) && type(object.spec) == map ? object.spec : {}) == (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})
            && (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) == (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})))
      - name: can-use-us
        expression: |-
          [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
            now.exists(key, key.startsWith('arnhook.dev/') && (request.operation == 'CREATE'
              || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
          || (request.operation == 'UPDATE' && (has(oldObject.metadata.deletionTimestamp)
            ? (['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
                || ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})))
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
              && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0] != ''
            : ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
              && !['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))))
  # Without its certificate a listener would serve plaintext, so this one fails closed.
  - name: certificates.arnhook.dev
    failurePolicy: Fail
    timeoutSeconds: 10
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Equivalent
    clientConfig:
      service:
        name: arnhook
        namespace: "arnhook"
        path: /mutate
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
      - name: needs-us
        expression: |-
          ((request.operation == 'CREATE' ? ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
            : !has(oldObject.metadata.deletionTimestamp) && (['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}))
              ? [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was,
                  [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                    ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, (key in now) != (key in was) || (key in now && now[key] != was[key]))))
                || [(has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {})].exists(now,
                  now.exists(key, key in ['arnhook.dev/refresh', 'arnhook.dev/followed'] && now[key] != '' && (request.operation == 'CREATE'
                    || [(has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})].exists(was, !(key in was) || now[key] != was[key]))))
                || [[{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0]].exists(was, was == '' || was !=
                  [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(object.spec) && type(object.spec) == map ? object.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0]))[0])
              : ['arnhook.dev/certificate-domains', 'arnhook.dev/certificate-tags'].exists(key, key in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}))
                && [{'Ingress': 'alb.ingress.kubernetes.io/certificate-arn', 'Service': 'service.beta.kubernetes.io/aws-load-balancer-ssl-cert', 'IngressClassParams': request.kind.group == 'eks.amazonaws.com' ? 'certificateARNs' : 'certificateArn', 'LoadBalancerConfiguration': 'listenerConfigurations'}[request.kind.kind]].map(key,
            !(request.kind.kind in ['Ingress', 'Service'])
            ? [(has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})].map(spec,
              !(key in spec) || type(spec[key]) != list ? dyn('')
              : key == 'listenerConfigurations' ? [spec[key].filter(entry, type(entry) == map && (has(entry.protocolPort) && type(entry.protocolPort) == string ? entry.protocolPort : '').matches('^(HTTPS|TLS):'))].map(secure,
                [secure.map(entry, ([dyn((has(entry.defaultCertificate) && type(entry.defaultCertificate) == string ? entry.defaultCertificate : ''))]
                    + (has(entry.certificates) && type(entry.certificates) == list ? entry.certificates : [])).filter(arn, arn != ''))].map(held,
                  held.all(arns, size(arns) == 0) ? dyn('')
                  : dyn([dyn(held.all(arns, arns == held[0]) ? [held[0]] : held), dyn(secure.exists(entry, entry.protocolPort.startsWith('TLS:')))]))[0])[0]
              : spec[key].all(arn, arn == '') ? dyn('') : dyn(spec[key]))[0]
            : dyn([key].map(name, name in (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[name].trim() != '' ? oldObject.metadata.annotations[name] : '')[0]))[0] != ''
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
            : dyn([key].map(name, name in (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) && object.metadata.annotations[name].trim() != '' ? object.metadata.annotations[name] : '')[0]))[0] == ''))
            && !(!(request.kind.kind in ['Ingress', 'Service']) && request.operation == 'UPDATE'
            && (has(object.metadata.finalizers) && type(object.metadata.finalizers) == list ? object.metadata.finalizers : []) != (has(oldObject.metadata.finalizers) && type(oldObject.metadata.finalizers) == list ? oldObject.metadata.finalizers : [])
            && (has(object.spec) && type(object.spec) == map ? object.spec : {}) == (has(oldObject.spec) && type(oldObject.spec) == map ? oldObject.spec : {})
            && (has(object.metadata.annotations) && type(object.metadata.annotations) == map ? object.metadata.annotations : {}) == (has(oldObject.metadata.annotations) && type(oldObject.metadata.annotations) == map ? oldObject.metadata.annotations : {})))
