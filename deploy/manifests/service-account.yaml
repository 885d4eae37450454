# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: arnhook
  namespace: "arnhook"
  labels:
    app.kubernetes.io/name: arnhook
    app.kubernetes.io/instance: "arnhook"
    app.kubernetes.io/version: "0.3.0"
