# For promtool test rules. In each case the pipeline "bad" has the fault, and the others must not alert.
rule_files: [../../config/monitoring/alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="firn", instance="bad"}', values: 1 0x30 }
      - { series: 'up{job="firn", instance="restarted"}', values: 1x7 0 0 1x20 }
      - { series: 'firn_stuck{pipeline="bad"}', values: 0 1x30 }
      - { series: 'firn_stuck{pipeline="good"}', values: 0x30 }
      - { series: 'firn_retries_total{pipeline="bad"}', values: 1 3 1 3 1 3 1 3 1 3 1 3 }
      - { series: 'firn_retries_total{pipeline="blip"}', values: 0 0 1x30 }
      - { series: 'firn_source_held_bytes{pipeline="bad"}', values: 11000000000x30 }
      - { series: 'firn_source_held_bytes{pipeline="good"}', values: 1000000000x30 }
      - { series: 'firn_source_silence_seconds{pipeline="bad"}', values: 0+60x60 }
      - { series: 'firn_source_silence_seconds{pipeline="good"}', values: 5x60 }
    alert_rule_test:
      - alertname: FirnDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, job: firn, instance: bad }
            exp_annotations: { summary: firn at bad does not answer }
      - alertname: FirnStuck
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, pipeline: bad }
            exp_annotations: { summary: bad has work in hand and is not moving }
      - alertname: FirnRetrying
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: bad }
            exp_annotations: { summary: bad keeps failing and trying again }
      - alertname: FirnSourceHoldsLog
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, pipeline: bad }
            exp_annotations: { summary: The source keeps over 10 GiB of log for bad }
      - { alertname: FirnSourceSilent, eval_time: 30m, exp_alerts: [] }
      - alertname: FirnSourceSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: bad }
            exp_annotations: { summary: bad hears nothing from its source }

  - interval: 1m
    input_series:
      - { series: 'firn_roll_interval_seconds{pipeline="bad"}', values: 180x60 }
      - { series: 'firn_lag_seconds{pipeline="bad"}', values: 5000x60 }
      - { series: 'firn_last_commit_timestamp_seconds{pipeline="bad"}', values: 0+60x60 }
      - { series: 'firn_roll_interval_seconds{pipeline="blocked"}', values: 180x60 }
      - { series: 'firn_pending_seconds{pipeline="blocked"}', values: 0+60x60 }
      # It caught up on an old backlog, and has been idle since.
      - { series: 'firn_roll_interval_seconds{pipeline="idle"}', values: 180x60 }
      - { series: 'firn_lag_seconds{pipeline="idle"}', values: 5000x60 }
      - { series: 'firn_last_commit_timestamp_seconds{pipeline="idle"}', values: 0x60 }
      - { series: 'firn_roll_interval_seconds{pipeline="hourly"}', values: 3600x60 }
      - { series: 'firn_pending_seconds{pipeline="hourly"}', values: 0+60x60 }
    alert_rule_test:
      - alertname: FirnLagging
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: bad }
            exp_annotations: { summary: bad is behind its source }
          - exp_labels: { severity: warning, pipeline: blocked }
            exp_annotations: { summary: blocked is behind its source }

  - interval: 1m
    input_series:
      - { series: 'firn_rejects_total{pipeline="bad"}', values: 0x100 2x30 }
      - { series: 'firn_rejects_total{pipeline="early"}', values: 4x130 }
      - { series: 'process_start_time_seconds{pipeline="early"}', values: 0x130 }
    alert_rule_test:
      - alertname: FirnRejects
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: early }
            exp_annotations: { summary: early has put values or changes in its rejects table }
      - alertname: FirnRejects
        eval_time: 120m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: bad }
            exp_annotations: { summary: bad has put values or changes in its rejects table }

  - interval: 1m
    input_series:
      - { series: 'firn_table_paused{pipeline="bad", table="shop.audit"}', values: 1x800 }
    alert_rule_test:
      - { alertname: FirnTablePaused, eval_time: 1h, exp_alerts: [] }
      - alertname: FirnTablePaused
        eval_time: 13h
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: bad, table: shop.audit }
            exp_annotations: { summary: shop.audit of bad is still paused }

  - interval: 1m
    input_series:
      - { series: 'firn_table_state{pipeline="p", table="good", state="following"}', values: 1x400 }
      - { series: 'firn_table_state{pipeline="p", table="brief", state="blocked"}', values: _x7 1x2 stale }
      - { series: 'firn_table_state{pipeline="p", table="loose", state="blocked"}', values: 1x20 stale }
      - { series: 'firn_table_state{pipeline="p", table="edited", state="drifted"}', values: 1x400 }
      - { series: 'firn_table_state{pipeline="p", table="held", state="waiting"}', values: 1x400 }
    alert_rule_test:
      - alertname: FirnTableBlocked
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, pipeline: p, table: loose, state: blocked }
            exp_annotations: { summary: "loose of p is blocked, and is going stale" }
      - { alertname: FirnTableBlocked, eval_time: 23m, exp_alerts: [] }
      - alertname: FirnTableDrifted
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, pipeline: p, table: edited, state: drifted }
            exp_annotations: { summary: edited of p differs from its source }
      - { alertname: FirnTableWaiting, eval_time: 1h, exp_alerts: [] }
      - alertname: FirnTableWaiting
        eval_time: 370m
        exp_alerts:
          - exp_labels: { severity: warning, pipeline: p, table: held, state: waiting }
            exp_annotations: { summary: held of p is still waiting for its copy }
