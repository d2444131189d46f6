# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a target that stays down, but not another job's
    interval: 1m
    input_series:
      - series: up{job="watchdogd", instance="a"}
        values: 1 0x10
      - series: up{job="node", instance="a"}
        values: 0x11
    alert_rule_test:
      - {alertname: WatchdogdDown, eval_time: 5m, exp_alerts: []}
      - alertname: WatchdogdDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, job: watchdogd}
            exp_annotations:
              summary: watchdogd on a does not answer. Read its log.

  - name: a job whose target has vanished, but not one whose pod was replaced
    interval: 1m
    input_series:
      - series: up{job="watchdogd", instance="a"}
        values: 1 1 stale
      - series: up{job="watchdogd-pods", instance="old"}
        values: 1 1 stale
      - series: up{job="watchdogd-pods", instance="new"}
        values: _ _ _ 1x10
    alert_rule_test:
      - {alertname: WatchdogdDown, eval_time: 6m, exp_alerts: []}
      - alertname: WatchdogdDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: watchdogd, severity: critical, job: watchdogd}
            exp_annotations:
              summary: watchdogd on watchdogd does not answer. Read its log.

  - name: sweeps that stop, but not a restart's reset of the count
    interval: 1m
    input_series:
      - series: watchdogd_sweep_duration_seconds_count{instance="a"}
        values: 0+12x5 60x10
      - series: watchdogd_sweep_duration_seconds_count{instance="b"}
        values: 500+12x8 0+12x7
    alert_rule_test:
      - {alertname: WatchdogdNotSweeping, eval_time: 10m, exp_alerts: []}
      - alertname: WatchdogdNotSweeping
        eval_time: 13m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: watchdogd on a completes no sweeps. Restart it.

  - name: an outage at once
    interval: 1m
    input_series:
      - series: watchdogd_findings{instance="a", kind="outage", level="problem"}
        values: 0 1
      - series: watchdogd_findings{instance="a", kind="stuck_run", level="problem"}
        values: 1 1
    alert_rule_test:
      - {alertname: WatchdogdOutage, eval_time: 0m, exp_alerts: []}
      - alertname: WatchdogdOutage
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, kind: outage, level: problem}
            exp_annotations:
              summary: Every run on a fails alike. Run `watchdogd doctor --probe`.

  - name: a problem that stands, but not one dealt with, a notice or an outage
    interval: 1m
    input_series:
      - series: watchdogd_findings{instance="a", kind="stuck_run", level="problem"}
        values: 0 1x10
      - series: watchdogd_findings{instance="b", kind="stuck_run", level="problem"}
        values: 1 1 0x9
      - series: watchdogd_findings{instance="a", kind="lost_call", level="notice"}
        values: 1x11
      - series: watchdogd_findings{instance="a", kind="outage", level="problem"}
        values: 1x11
    alert_rule_test:
      - {alertname: WatchdogdProblemStands, eval_time: 5m, exp_alerts: []}
      - alertname: WatchdogdProblemStands
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, kind: stuck_run, level: problem}
            exp_annotations:
              summary: stuck_run stands on a. Run `watchdogd status`.

  - name: a failed action for a quarter of an hour, but not a held one
    interval: 1m
    input_series:
      - series: watchdogd_actions_total{instance="a", action="cancel", outcome="failed"}
        values: 0 0 1x20
      - series: watchdogd_actions_total{instance="a", action="resend", outcome="held"}
        values: 0+1x22
    alert_rule_test:
      - {alertname: WatchdogdActionFailed, eval_time: 1m, exp_alerts: []}
      - alertname: WatchdogdActionFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, action: cancel, outcome: failed}
            exp_annotations:
              summary: A cancel failed on a. Run `watchdogd history`.
      - {alertname: WatchdogdActionFailed, eval_time: 18m, exp_alerts: []}

  - name: a store that stays unreadable
    interval: 1m
    input_series:
      - series: watchdogd_store_errors{instance="a"}
        values: 0 2x10
    alert_rule_test:
      - {alertname: WatchdogdStoreUnreadable, eval_time: 5m, exp_alerts: []}
      - alertname: WatchdogdStoreUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A store on a cannot be read. Run `watchdogd doctor`.

  - name: a ledger that stays unusable
    interval: 1m
    input_series:
      - series: watchdogd_ledger_error{instance="a"}
        values: 0 1x10
    alert_rule_test:
      - {alertname: WatchdogdLedgerUnusable, eval_time: 5m, exp_alerts: []}
      - alertname: WatchdogdLedgerUnusable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: watchdogd on a cannot use its ledger, so it takes no action.

  - name: a config that stays refused
    interval: 1m
    input_series:
      - series: watchdogd_config_error{instance="a"}
        values: 0 1x10
    alert_rule_test:
      - {alertname: WatchdogdConfigRefused, eval_time: 5m, exp_alerts: []}
      - alertname: WatchdogdConfigRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: watchdogd on a refused its new config, and would not restart.

  - name: a pause that nobody lifts
    interval: 1m
    input_series:
      - series: watchdogd_open_pause_seconds{instance="a"}
        values: 7080+60x4 0x5
    alert_rule_test:
      - {alertname: WatchdogdPauseForgotten, eval_time: 2m, exp_alerts: []}
      - alertname: WatchdogdPauseForgotten
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A pause with no end is over two hours old on a. Run `watchdogd status`.
      - {alertname: WatchdogdPauseForgotten, eval_time: 6m, exp_alerts: []}

  - name: a loop that goes on
    interval: 1m
    input_series:
      - series: watchdogd_findings{instance="a", kind="looping_run", level="problem"}
        values: 0 1x10
    alert_rule_test:
      - alertname: WatchdogdProblemStands
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning, kind: looping_run, level: problem}
            exp_annotations:
              summary: looping_run stands on a. Run `watchdogd status`.
