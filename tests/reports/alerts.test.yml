rule_files: [../../contrib/prometheus/alerts.yml]
tests:
  - name: a troubled machine raises every alert, and a calm one none
    interval: 1m
    input_series:
      - { series: 'lockscope_thread_seconds_total{instance="bad"}', values: 0+240x30 }
      - { series: 'lockscope_wait_seconds_total{instance="bad",lock="a",space="user",kind="mutex"}', values: 0+30x30 }
      - { series: 'lockscope_wait_duration_seconds_bucket{instance="bad",le="0.268435456"}', values: 0+90x30 }
      - { series: 'lockscope_wait_duration_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x30 }
      - { series: 'lockscope_longest_open_wait_seconds{instance="bad"}', values: 0+60x30 }
      - { series: 'lockscope_lost_events_total{instance="bad"}', values: 0+9000x30 }
      - { series: 'lockscope_traced_seconds_total{instance="bad"}', values: 5+0x30 }
      - { series: 'lockscope_thread_seconds_total{instance="calm"}', values: 0+240x30 }
      - { series: 'lockscope_wait_seconds_total{instance="calm",lock="a",space="user",kind="mutex"}', values: 0+20x30 }
      - { series: 'lockscope_wait_duration_seconds_bucket{instance="calm",le="0.067108864"}', values: 0+100x30 }
      - { series: 'lockscope_wait_duration_seconds_bucket{instance="calm",le="+Inf"}', values: 0+100x30 }
      - { series: 'lockscope_longest_open_wait_seconds{instance="calm"}', values: 1+0x30 }
      - { series: 'lockscope_lost_events_total{instance="calm"}', values: 0+60x30 }
      - { series: 'lockscope_traced_seconds_total{instance="calm"}', values: 0+60x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{ labels: '{instance="bad"}', value: 5 }]
