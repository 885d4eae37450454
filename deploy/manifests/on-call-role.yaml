# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
# What arnhook status and arnhook doctor read. The chart binds this role to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: arnhook-on-call
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
rules:
  # The commands list these objects. get is for the kubectl commands that status prints.
  - apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
    resources: [targetgroupbindings, ingressclassparams]
    verbs: [get, list]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list]
  # The ConfigMaps are the policy and the rebind records. RBAC cannot select the records, because their names vary.
  - apiGroups: [""]
    resources: [services, configmaps]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [events, nodes]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # The Deployments of arnhook and of the controller show how each is set up.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [arnhook]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [targetgroupbindings.elbv2.k8s.aws, targetgroupbindings.eks.amazonaws.com]
    verbs: [get]
