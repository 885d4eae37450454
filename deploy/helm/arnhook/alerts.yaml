groups:
  - name: arnhook
    rules:
      - alert: ArnhookStaleBindings
        expr: max by (namespace, state) (arnhook_bindings{state=~"Replaced|Missing|Ambiguous"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Bindings are {{ $labels.state }}: run arnhook status -A"
      - alert: ArnhookStaleReferences
        expr: max by (namespace, kind, state) (arnhook_references{state=~"Replaced|Missing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A certificate or security group on a {{ $labels.kind }} is {{ $labels.state }}: run arnhook status -A"
      - alert: ArnhookCertificateExpiring
        expr: min by (namespace, certificate) (arnhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.certificate }} certificate expires within a week"
      - alert: ArnhookAwsErrors
        expr: |
          sum by (namespace) (rate(arnhook_aws_calls_total{result=~"error|refused|throttled|timeout"}[10m]))
            / sum by (namespace) (rate(arnhook_aws_calls_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the calls to AWS fail
      - alert: ArnhookFileBroken
        expr: max by (namespace, file) (arnhook_file_broken) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The new {{ $labels.file }} cannot be used, and the next restart will fail"
