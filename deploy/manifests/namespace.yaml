# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: arnhook
  labels:
    pod-security.kubernetes.io/enforce: restricted
