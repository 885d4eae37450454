# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
# The API server's addresses are in the EndpointSlices of the Service default/kubernetes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: arnhook:arnhook:callers
  namespace: default
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: arnhook:arnhook:callers
  namespace: default
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "arnhook:arnhook:callers"}
subjects:
  - {kind: ServiceAccount, name: arnhook, namespace: "arnhook"}
