# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: arnhook
  namespace: "arnhook"
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: arnhook
      app.kubernetes.io/instance: "arnhook"
