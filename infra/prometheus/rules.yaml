# Every process reports the whole fleet's figures, so they are taken with max, and never summed.
groups:
  - name: execfleet
    rules:
      - record: execfleet:unfinished_jobs
        expr: max by (fleet) (execfleet_waiting_jobs + execfleet_running_jobs)
      - alert: ExecfleetSilent
        expr: absent(execfleet_redis_up)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No process of any fleet is being scraped." }
      - alert: ExecfleetRedisUnreachable
        expr: execfleet_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "A process cannot read Redis. Run execfleet doctor beside it." }
      - alert: ExecfleetNoWorkers
        expr: max by (fleet) (execfleet_workers) == 0 and max by (fleet) (execfleet_waiting_jobs) > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Jobs are waiting, and there is no worker." }
      - alert: ExecfleetJobsHaveNoWorker
        expr: max by (fleet) (execfleet_waiting_jobs_without_worker) > 0 and max by (fleet) (execfleet_workers) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Jobs are waiting that no worker can run. execfleet status says what they need." }
      - alert: ExecfleetPoolBacklog
        expr: max by (fleet, pool) (execfleet_pool_waiting_jobs / execfleet_pool_workers) > 100
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A pool has over 100 waiting jobs for each of its workers. Add workers like them." }
      - alert: ExecfleetJobsWaitLong
        expr: max by (fleet) (execfleet_oldest_waiting_job_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A job has waited over five minutes. Add workers, or look for a node that is away." }
      - alert: ExecfleetQueueNearlyFull
        expr: max by (fleet) (execfleet_waiting_jobs / execfleet_waiting_jobs_limit) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Jobs will soon be refused. Add workers, or raise queue.max_waiting." }
      - alert: ExecfleetStorageNearlyFull
        # A subject that is alone has used up its share at about 0.8.
        expr: max by (fleet) (execfleet_stored_bytes / execfleet_stored_bytes_limit) > 0.7
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Jobs will soon be refused. Check the notary, or raise queue.max_bytes." }
      - alert: ExecfleetJobsLost
        expr: max by (fleet) (increase(execfleet_jobs_total{outcome="worker_lost"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Jobs were lost with a worker that died, froze or was stopped before they ended." }
      - alert: ExecfleetCallbacksFailing
        expr: max by (fleet) (increase(execfleet_callbacks_total{outcome="failed"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Callbacks were given up on. The audit trail's callback.failed events say why." }
      - alert: ExecfleetSandboxFailing
        expr: increase(execfleet_worker_errors_total{code="sandbox_unavailable"}[10m]) > 2
        labels: { severity: critical }
        annotations: { summary: "A worker's sandboxes are failing. Run execfleet doctor on its host." }
      - alert: ExecfleetAuditLagging
        expr: max by (fleet) (execfleet_audit_lag_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Audit events are not being sealed. Check the notary." }
      - alert: ExecfleetAuditBroken
        expr: max by (fleet) (execfleet_audit_broken) == 1
        labels: { severity: critical }
        annotations: { summary: "Redis has lost or changed audit events, and the notary has stopped signing." }
      - alert: ExecfleetArchiveNotCopied
        expr: max by (fleet) (execfleet_archive_copy_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The archive's copy is falling behind. The notary's log says why." }
      - alert: ExecfleetWitnessAway
        expr: max by (fleet, witness) (execfleet_witness_up) == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A witness is not cosigning. The notary's log says why." }
      - alert: ExecfleetWitnessConflict
        expr: max by (fleet, witness) (execfleet_witness_conflict) == 1
        labels: { severity: critical }
        annotations: { summary: "A witness says that it has seen another history of the audit trail." }
