# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: arnhook
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [00-arnhook]
    verbs: [get, list, watch, patch]
  # Any of these may be installed later, or be too old for a field.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - targetgroupbindings.elbv2.k8s.aws
      - targetgroupbindings.eks.amazonaws.com
      - ingressclassparams.elbv2.k8s.aws
      - ingressclassparams.eks.amazonaws.com
      - loadbalancerconfigurations.gateway.k8s.aws
    verbs: [get, list, watch]
  # EndpointSlices and Nodes show whether a group's targets are this cluster's or another cluster's.
  # The EndpointSlices of the Service default/kubernetes also hold the API server's addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [elbv2.k8s.aws, eks.amazonaws.com]
    resources: [ingressclassparams]
    verbs: [list, watch]
  - apiGroups: [gateway.k8s.aws]
    resources: [loadbalancerconfigurations]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: arnhook
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: arnhook}
subjects:
  - {kind: ServiceAccount, name: arnhook, namespace: "arnhook"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: arnhook
  namespace: "arnhook"
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
# arnhook creates its Secret and Lease by server-side apply, which lets `create` be tied to a name.
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [arnhook-ca]
    verbs: [get, list, watch, create, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [arnhook]
    verbs: [get, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: arnhook
  namespace: "arnhook"
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: arnhook}
subjects:
  - {kind: ServiceAccount, name: arnhook, namespace: "arnhook"}
