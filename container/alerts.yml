# Prometheus alert rules for watchdogd. WatchdogdDown expects a job name that starts with watchdogd.
groups:
  - name: watchdogd
    rules:
      - alert: WatchdogdDown
        # The second part is for a job whose every target has vanished within the last day.
        expr: >-
          up{job=~"watchdogd.*"} == 0
          or (
            label_replace(count by (job) (count_over_time(up{job=~"watchdogd.*"}[1d])), "instance", "$1", "job", "(.*)")
            unless on (job) up
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: watchdogd on {{ $labels.instance }} does not answer. Read its log.

      # Counts sweeps, so it does not rest on two machines' clocks agreeing.
      - alert: WatchdogdNotSweeping
        expr: increase(watchdogd_sweep_duration_seconds_count[5m]) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: watchdogd on {{ $labels.instance }} completes no sweeps. Restart it.

      - alert: WatchdogdOutage
        expr: watchdogd_findings{kind="outage"} > 0
        labels:
          severity: critical
        annotations:
          summary: Every run on {{ $labels.instance }} fails alike. Run `watchdogd doctor --probe`.

      # The wait leaves an acting policy time to deal with it first.
      - alert: WatchdogdProblemStands
        expr: watchdogd_findings{level="problem", kind!="outage"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} stands on {{ $labels.instance }}. Run `watchdogd status`."

      - alert: WatchdogdActionFailed
        expr: increase(watchdogd_actions_total{outcome="failed"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A {{ $labels.action }} failed on {{ $labels.instance }}. Run `watchdogd history`.

      - alert: WatchdogdStoreUnreadable
        expr: watchdogd_store_errors > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A store on {{ $labels.instance }} cannot be read. Run `watchdogd doctor`.

      - alert: WatchdogdLedgerUnusable
        expr: watchdogd_ledger_error > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: watchdogd on {{ $labels.instance }} cannot use its ledger, so it takes no action.

      - alert: WatchdogdConfigRefused
        expr: watchdogd_config_error > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: watchdogd on {{ $labels.instance }} refused its new config, and would not restart.

      - alert: WatchdogdPauseForgotten
        expr: watchdogd_open_pause_seconds > 2 * 3600
        labels:
          severity: warning
        annotations:
          summary: A pause with no end is over two hours old on {{ $labels.instance }}. Run `watchdogd status`.
