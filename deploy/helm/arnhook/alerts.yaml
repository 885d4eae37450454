# An alert that no series gives a namespace has the label "namespace: arnhook", since a default AlertmanagerConfig routes
# only those of its own namespace. The chart puts the release's there.
groups:
  - name: arnhook
    rules:
      - alert: ArnhookDown
        # Unready pods are scraped too.
        expr: absent(arnhook_ready == 1)
        for: 2m
        labels: {severity: critical, namespace: arnhook}
        annotations:
          summary: "No replica of arnhook is ready, so whatever needs a lookup cannot be deployed"
          runbook_url: docs/guides/runbooks.md#arnhook-is-down
      - alert: ArnhookCallsFail
        expr: |
          # The second half catches the first failure, before which the counter has no series.
          sum by (name) (increase(apiserver_admission_webhook_rejection_count{name=~".+[.]arnhook[.]dev", error_type="calling_webhook_error"}[10m])) > 0
            or sum by (name) (apiserver_admission_webhook_rejection_count{name=~".+[.]arnhook[.]dev", error_type="calling_webhook_error"}
              unless apiserver_admission_webhook_rejection_count offset 10m) > 0
        for: 1m
        labels: {severity: warning, namespace: arnhook}
        annotations:
          summary: "The API server could not call {{ $labels.name }}, and refused a request for it"
          runbook_url: docs/guides/runbooks.md#calls-to-arnhook-fail
      - alert: ArnhookCertificateExpiring
        expr: min by (namespace, certificate) (arnhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.certificate }} certificate expires within a week"
          runbook_url: docs/guides/runbooks.md#the-webhooks-certificate-expires
      - alert: ArnhookAwsErrors
        expr: |
          sum by (namespace) (rate(arnhook_aws_calls_total{result=~"error|refused|throttled|timeout"}[10m]))
            / sum by (namespace) (rate(arnhook_aws_calls_total[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the calls to AWS fail"
          runbook_url: docs/guides/runbooks.md#calls-to-aws-fail
      - alert: ArnhookFileBroken
        expr: max by (namespace, file) (arnhook_file_broken) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The new {{ $labels.file }} cannot be used, and the next restart will fail"
          runbook_url: docs/guides/runbooks.md#a-file-is-broken
  # Leave this group out if arnhook runs without --watch.
  - name: arnhook-watch
    rules:
      - alert: ArnhookBindingStale
        # A canary or a blue/green move is ambiguous for as long as it lasts, and nothing is down.
        expr: |
          max by (namespace, name, state) (arnhook_stale_binding{state=~"Replaced|Missing"}
            or arnhook_stale_binding{state="Ambiguous", in_service!="true"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Binding {{ $labels.namespace }}/{{ $labels.name }} is {{ $labels.state }}"
          runbook_url: docs/guides/runbooks.md#{{ $labels.state | toLower }}
      - alert: ArnhookStaleBindings
        expr: max by (namespace, state) (arnhook_bindings{state=~"Replaced|Missing|Ambiguous"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Bindings are {{ $labels.state }}: run arnhook status -A"
          runbook_url: docs/guides/runbooks.md#{{ $labels.state | toLower }}
      - alert: ArnhookStaleReferences
        expr: max by (namespace, kind, state) (arnhook_references{state=~"Replaced|Missing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A certificate or security group on a {{ $labels.kind }} is {{ $labels.state }}: run arnhook status -A"
          runbook_url: docs/guides/runbooks.md#a-stale-reference
      - alert: ArnhookManyUnknown
        expr: sum by (namespace) (arnhook_bindings{state="Unknown"}) / sum by (namespace) (arnhook_bindings) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The state of over a fifth of the bindings is unknown"
          runbook_url: docs/guides/runbooks.md#unknown
      - alert: ArnhookSweepsStalled
        expr: |
          time() - max(arnhook_last_sweep_timestamp_seconds) > 300
            or (absent(arnhook_last_sweep_timestamp_seconds) unless absent(arnhook_ready == 1))
        for: 5m
        labels: {severity: warning, namespace: arnhook}
        annotations:
          summary: "No sweep has finished lately, so a replaced group would go unnoticed"
          runbook_url: docs/guides/runbooks.md#sweeps-have-stalled
      - alert: ArnhookRebindPending
        expr: max by (namespace, name) (arnhook_stale_binding{state="Rebinding"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The rebind of {{ $labels.namespace }}/{{ $labels.name }} is unfinished"
          runbook_url: docs/guides/runbooks.md#a-stuck-rebind
      - alert: ArnhookRebindFailed
        expr: |
          # The second half catches the first failure, before which the counter has no series.
          sum by (namespace) (increase(arnhook_rebinds_total{result="failed"}[10m])) > 0
            or sum by (namespace) (arnhook_rebinds_total{result="failed"} unless arnhook_rebinds_total{result="failed"} offset 10m) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A rebind has failed: run arnhook status -A"
          runbook_url: docs/guides/runbooks.md#a-stuck-rebind
