# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: arnhook
  namespace: kube-public
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
data:
  namespace: "arnhook"
  lease: arnhook
  scope: ""
  rebind: "false"
  follow: "false"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: arnhook-settings
  namespace: kube-public
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [arnhook]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: arnhook-settings
  namespace: kube-public
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: arnhook-settings}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
