# Prometheus's alert rules for Warpseal. List this file under `rule_files`, and scrape each node's
# monitor.listen as the job `warpseal`.
groups:
  - name: warpseal
    rules:
      - alert: WarpsealDown
        expr: up{job="warpseal"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: WarpsealNotReady
        expr: warpseal_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why"
      - alert: WarpsealStoreUnavailable
        expr: warpseal_store_age_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store, and stops after store.offline_time"
      - alert: WarpsealAuditLogFailing
        expr: warpseal_audit_up == 0 or increase(warpseal_audit_lost_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, or has lost records"
      - alert: WarpsealAuditCopyFailing
        expr: increase(warpseal_audit_uncopied_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The copy of the audit log of {{ $labels.instance }} misses records; its files have them"
      - alert: WarpsealRotationFailing
        expr: increase(warpseal_rotation_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot rotate or delete a key that is due; its log says why"
      - alert: WarpsealGpuFailed
        expr: warpseal_device_up == 0 or increase(warpseal_device_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.device }} of {{ $labels.instance }} has left service"
      - alert: WarpsealBusy
        expr: rate(warpseal_refusals_total{code="busy"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses work for lack of capacity"

      # Shorten these two for certificates that are renewed within days.
      - alert: WarpsealCertificateExpiresSoon
        expr: warpseal_tls_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.certificate }} certificate of {{ $labels.instance }} has under 14 days left"
      - alert: WarpsealCertificateExpires
        expr: warpseal_tls_expiry_timestamp_seconds{certificate="server"} - time() < 2 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 2 days left"

      # In a token's last 14 days, or in the last quarter of a shorter life. Every node reports
      # every token. Revoking one that was replaced ends its alert.
      - alert: WarpsealTokenExpiresSoon
        expr: |
          min by (job, tenant, token) (
            warpseal_token_expiry_timestamp_seconds - time() < clamp_max(
              (warpseal_token_expiry_timestamp_seconds - warpseal_token_issue_timestamp_seconds) / 4,
              14 * 86400
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Token {{ $labels.token }} of {{ $labels.tenant }} expires soon, or has just expired"
