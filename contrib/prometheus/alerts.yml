# Example rules for `lockscope serve`. The thresholds are starting points.
groups:
  - name: lockscope
    rules:
      - alert: LockContention
        expr: >
          rate(lockscope_wait_seconds_total[5m])
          / ignoring (lock, space, kind) group_left rate(lockscope_thread_seconds_total[5m]) > 0.1
          or rate(lockscope_wait_seconds_total[5m]) > 2
        for: 10m
        annotations:
          summary: "{{ $labels.lock }} costs a tenth of thread time, or keeps two threads waiting"

      - alert: LockWaitsSlow
        expr: >
          histogram_quantile(0.99, rate(lockscope_wait_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        annotations:
          summary: "One wait in a hundred for {{ $labels.lock }} takes over 250 ms"

      - alert: LockStuck
        expr: lockscope_longest_open_wait_seconds > 60
        annotations:
          summary: "A thread has waited over a minute for {{ $labels.lock }}"

      - alert: LockscopeLosingEvents
        expr: rate(lockscope_lost_events_total[5m]) > 100
        for: 10m
        annotations:
          summary: "lockscope loses events ({{ $labels.cause }}), so its figures are incomplete"

      - alert: LockscopeStalled
        expr: rate(lockscope_traced_seconds_total[5m]) < 0.5
        for: 5m
        annotations:
          summary: "lockscope answers, but its metrics have stopped advancing"
