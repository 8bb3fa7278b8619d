# Prometheus alert rules. They expect a scrape job named firn. docs/operate/runbook.md says what to do about each.
groups:
  - name: firn
    rules:
      - alert: FirnDown
        expr: up{job="firn"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "firn at {{ $labels.instance }} does not answer"

      - alert: FirnStuck
        expr: firn_stuck == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} has work in hand and is not moving"

      # Counts retries instead of reading firn_state: a long outage restarts firn, and each restart would reset `for`.
      - alert: FirnRetrying
        expr: increase(firn_retries_total[15m]) > 4
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} keeps failing and trying again"

      # firn_lag_seconds keeps its value until the next batch, so it is used only if a batch committed recently.
      - alert: FirnLagging
        expr: >-
          (firn_lag_seconds > 2 * firn_roll_interval_seconds + 600
            and time() - firn_last_commit_timestamp_seconds < 2 * firn_roll_interval_seconds + 600)
          or firn_pending_seconds > 2 * firn_roll_interval_seconds + 600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is behind its source"

      # A trail is silent whenever its database is. Raise this above the longest idle period, or add a heartbeat table.
      - alert: FirnSourceSilent
        expr: firn_source_silence_seconds > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} hears nothing from its source"

      - alert: FirnSourceHoldsLog
        expr: firn_source_held_bytes > 10 * 1024 ^ 3
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The source keeps over 10 GiB of log for {{ $labels.pipeline }}"

      # The second part catches rejects that came before the first scrape.
      - alert: FirnRejects
        expr: >-
          increase(firn_rejects_total[1h]) > 0
          or (firn_rejects_total > 0 and time() - process_start_time_seconds < 3600)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} has put values or changes in its rejects table"

      - alert: FirnTablePaused
        expr: firn_table_paused == 1
        for: 12h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} of {{ $labels.pipeline }} is still paused"

      - alert: FirnTableBlocked
        expr: firn_table_state{state="blocked"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} of {{ $labels.pipeline }} is blocked, and is going stale"

      - alert: FirnTableDrifted
        expr: firn_table_state{state="drifted"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} of {{ $labels.pipeline }} differs from its source"

      - alert: FirnTableWaiting
        expr: firn_table_state{state="waiting"} == 1
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} of {{ $labels.pipeline }} is still waiting for its copy"
