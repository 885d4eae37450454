# Generated from deploy/helm/arnhook by make generate. Change the chart, not this file.
resources:
  - namespace.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - mutating-webhook.yaml
  - on-call-role.yaml
  - public-settings.yaml
  - rbac.yaml
  - service-account.yaml
  - service.yaml
  - validating-webhook.yaml
