rule_files: [rules.yaml]

tests:
  - name: a busy fleet that is well
    interval: 1m
    input_series:
      - { series: 'execfleet_redis_up{fleet="a"}', values: 1x20 }
      - { series: 'execfleet_workers{fleet="a"}', values: 2x20 }
      - { series: 'execfleet_waiting_jobs{fleet="a"}', values: 70x20 }
      - { series: 'execfleet_waiting_jobs_limit{fleet="a"}', values: 100x20 }
      - { series: 'execfleet_running_jobs{fleet="a"}', values: 5x20 }
      - { series: 'execfleet_oldest_waiting_job_seconds{fleet="a"}', values: 20x20 }
      - { series: 'execfleet_stored_bytes{fleet="a"}', values: 70x20 }
      - { series: 'execfleet_stored_bytes_limit{fleet="a"}', values: 100x20 }
      - { series: 'execfleet_jobs_total{fleet="a",outcome="worker_lost"}', values: 4x20 }
      - { series: 'execfleet_worker_errors_total{fleet="a",code="sandbox_unavailable"}', values: 9x20 }
      - { series: 'execfleet_audit_lag_seconds{fleet="a"}', values: 1x20 }
      - { series: 'execfleet_audit_broken{fleet="a"}', values: 0x20 }
      - { series: 'execfleet_archive_copy_up{fleet="a"}', values: 1x20 }
      - { series: 'execfleet_witness_up{fleet="a",witness="w"}', values: 1x20 }
      - { series: 'execfleet_witness_conflict{fleet="a",witness="w"}', values: 0x20 }
      - { series: 'execfleet_waiting_jobs{fleet="a",instance="second"}', values: 70x20 }
      - { series: 'execfleet_running_jobs{fleet="a",instance="second"}', values: 5x20 }
      - { series: 'execfleet_waiting_jobs_without_worker{fleet="a"}', values: 0x20 }
      - { series: 'execfleet_pool_waiting_jobs{fleet="a",pool="any"}', values: 70x20 }
      - { series: 'execfleet_pool_workers{fleet="a",pool="any"}', values: 2x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: execfleet:unfinished_jobs
        eval_time: 15m
        exp_samples: [{ labels: 'execfleet:unfinished_jobs{fleet="a"}', value: 75 }]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="ExecfleetSilent"}', value: 1 }

  - name: a fleet with every fault
    interval: 1m
    input_series:
      - { series: 'execfleet_redis_up{fleet="a"}', values: 0x20 }
      - { series: 'execfleet_workers{fleet="a"}', values: 0x20 }
      - { series: 'execfleet_waiting_jobs{fleet="a"}', values: 90x20 }
      - { series: 'execfleet_waiting_jobs_limit{fleet="a"}', values: 100x20 }
      - { series: 'execfleet_running_jobs{fleet="a"}', values: 5x20 }
      - { series: 'execfleet_oldest_waiting_job_seconds{fleet="a"}', values: 400x20 }
      - { series: 'execfleet_stored_bytes{fleet="a"}', values: 90x20 }
      - { series: 'execfleet_stored_bytes_limit{fleet="a"}', values: 100x20 }
      - { series: 'execfleet_jobs_total{fleet="a",outcome="worker_lost"}', values: 0+1x20 }
      - { series: 'execfleet_callbacks_total{fleet="a",outcome="failed"}', values: 0+1x20 }
      - { series: 'execfleet_worker_errors_total{fleet="a",code="sandbox_unavailable"}', values: 0+1x20 }
      - { series: 'execfleet_audit_lag_seconds{fleet="a"}', values: 90x20 }
      - { series: 'execfleet_audit_broken{fleet="a"}', values: 1x20 }
      - { series: 'execfleet_archive_copy_up{fleet="a"}', values: 0x20 }
      - { series: 'execfleet_witness_up{fleet="a",witness="w"}', values: 0x20 }
      - { series: 'execfleet_witness_conflict{fleet="a",witness="w"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ExecfleetRedisUnreachable"}', value: 1 }
          - { labels: '{alertname="ExecfleetNoWorkers"}', value: 1 }
          - { labels: '{alertname="ExecfleetJobsWaitLong"}', value: 1 }
          - { labels: '{alertname="ExecfleetQueueNearlyFull"}', value: 1 }
          - { labels: '{alertname="ExecfleetStorageNearlyFull"}', value: 1 }
          - { labels: '{alertname="ExecfleetJobsLost"}', value: 1 }
          - { labels: '{alertname="ExecfleetCallbacksFailing"}', value: 1 }
          - { labels: '{alertname="ExecfleetSandboxFailing"}', value: 1 }
          - { labels: '{alertname="ExecfleetAuditLagging"}', value: 1 }
          - { labels: '{alertname="ExecfleetAuditBroken"}', value: 1 }
          - { labels: '{alertname="ExecfleetArchiveNotCopied"}', value: 1 }
          - { labels: '{alertname="ExecfleetWitnessAway"}', value: 1 }
          - { labels: '{alertname="ExecfleetWitnessConflict"}', value: 1 }

  - name: a fleet that lacks some kinds of worker
    interval: 1m
    input_series:
      - { series: 'execfleet_redis_up{fleet="a"}', values: 1x20 }
      - { series: 'execfleet_workers{fleet="a"}', values: 2x20 }
      - { series: 'execfleet_waiting_jobs_without_worker{fleet="a"}', values: 3x20 }
      - { series: 'execfleet_pool_waiting_jobs{fleet="a",pool="gpu=a10"}', values: 500x20 }
      - { series: 'execfleet_pool_workers{fleet="a",pool="gpu=a10"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ExecfleetJobsHaveNoWorker"}', value: 1 }
          - { labels: '{alertname="ExecfleetPoolBacklog",pool="gpu=a10"}', value: 1 }
