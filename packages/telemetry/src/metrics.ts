// Every label's values come from a fixed list or from the operator's settings, and never from a job or a token.
import { type FleetStatus, OUTCOMES } from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';

/** A scrape is answered without the fleet's figures if Redis takes longer than this. */
const REDIS_TIMEOUT_MS = 2000;

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600];

const POOL_GAUGES = [
  ['waiting', 'pool_waiting_jobs', 'Jobs that wait for a slot in this pool'],
  ['workers', 'pool_workers', 'Workers in this pool'],
] as const;

/** One process's metrics, and beside them the whole fleet's, which are read from Redis for each scrape. */
export class Metrics {
  readonly contentType: string = Registry.PROMETHEUS_CONTENT_TYPE;
  readonly #own = new Registry();
  readonly #fleet: string;
  readonly #readStatus: () => Promise<FleetStatus>;
  #reading: Promise<FleetStatus | undefined> | undefined;

  constructor(namespace: string, readStatus: () => Promise<FleetStatus>) {
    this.#readStatus = readStatus;
    // Not "namespace", which is the pod's on Kubernetes.
    this.#own.setDefaultLabels({ fleet: namespace });
    this.#fleet = namespace;
    this.gauge('process_resident_memory_bytes', 'Memory of this process, without its jobs', process.memoryUsage.rss);
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.#own], collect: () => gauge.set(read()) });
  }

  /** `read` gives the figure for each value of the label. */
  gaugeBy(name: string, help: string, label: string, read: () => [string, number][]): void {
    function collect(): void {
      for (const [value, figure] of read()) gauge.set({ [label]: value }, figure);
    }
    const gauge: Gauge = new Gauge({ name, help, labelNames: [label], registers: [this.#own], collect });
  }

  /** Every label value starts at 0, because Prometheus's `increase` would otherwise miss its first event. */
  counter<Value extends string>(
    name: string,
    help: string,
    label: string,
    values: readonly Value[],
  ): (value: Value) => void {
    const counter = new Counter({ name, help, labelNames: [label], registers: [this.#own] });
    for (const value of values) counter.inc({ [label]: value }, 0);
    return (value) => counter.inc({ [label]: value });
  }

  histogram(
    name: string,
    help: string,
    labelNames: string[] = [],
  ): (ms: number, labels?: Record<string, string>) => void {
    const histogram = new Histogram({ name, help, labelNames, buckets: SECONDS, registers: [this.#own] });
    return (ms, labels = {}) => histogram.observe(labels, ms / 1000);
  }

  async text(): Promise<string> {
    const fleet = fleetMetrics(await this.#status());
    fleet.setDefaultLabels({ fleet: this.#fleet });
    return (await fleet.metrics()) + (await this.#own.metrics());
  }

  // Concurrent scrapes share one read, so that reads do not pile up while Redis is unavailable.
  #status(): Promise<FleetStatus | undefined> {
    this.#reading ??= this.#readStatus()
      .catch(() => undefined)
      .finally(() => {
        this.#reading = undefined;
      });
    return waitAtMost(this.#reading, REDIS_TIMEOUT_MS);
  }
}

function fleetMetrics(status: FleetStatus | undefined): Registry {
  const registry = new Registry();
  const gauge = (name: string, help: string, value: number | boolean): void =>
    new Gauge({ name: `execfleet_${name}`, help, registers: [registry] }).set(Number(value));
  gauge('redis_up', '1 if this process could read the figures of the fleet', status !== undefined);
  if (!status) return registry;

  const { bounds, notary, workers } = status;
  const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
  gauge('waiting_jobs', 'Jobs accepted and not yet started', status.waiting);
  gauge('waiting_jobs_limit', 'How many may wait', bounds.perNamespace);
  gauge('oldest_waiting_job_seconds', 'How long the oldest of them has waited', status.oldestWaitingMs / 1000);
  gauge('waiting_jobs_without_worker', 'Those that no present worker can run', status.waitingWithoutWorker);
  for (const [field, name, help] of POOL_GAUGES) {
    const perPool = new Gauge({ name: `execfleet_${name}`, help, labelNames: ['pool'], registers: [registry] });
    // A pool with no worker may have been named by a job.
    for (const pool of status.pools) if (pool.workers > 0) perPool.set({ pool: pool.name }, pool[field]);
  }
  gauge('running_jobs', 'Jobs that hold a lease', status.running);
  gauge('workers', 'Workers that have been heard from of late', workers.length);
  gauge('slots', 'How many jobs they take at once', sum(workers.map(({ slots }) => slots)));
  gauge(
    'stored_bytes',
    'Inputs, results, records and unsealed events in Redis',
    sum(Object.values(status.storedBytes)),
  );
  gauge('stored_bytes_limit', 'Past this, jobs are refused', bounds.bytes);
  gauge(
    'audit_unsealed_events',
    'Audit events that no checkpoint covers',
    Math.max(status.auditEvents - (notary?.sealed ?? 0), 0),
  );
  gauge('audit_lag_seconds', 'The age of the oldest of them', status.auditLagMs / 1000);
  gauge('audit_broken', '1 if the notary has found a break, and stopped signing', Boolean(notary?.problem));
  gauge('notary_running', '1 if a notary holds its lease', notary?.running === true);
  const { pending = 0, ...settled } = status.callbacks ?? {};
  gauge('pending_callbacks', 'Results that their receivers have not taken yet', pending);
  const callbacks = new Counter({
    name: 'execfleet_callbacks_total',
    help: 'Callbacks that have been delivered, or given up on',
    labelNames: ['outcome'],
    registers: [registry],
  });
  for (const [outcome, total] of Object.entries<number>(settled)) callbacks.inc({ outcome }, total);
  const ended = new Counter({
    name: 'execfleet_jobs_total',
    help: 'Jobs that have ended',
    labelNames: ['outcome'],
    registers: [registry],
  });
  for (const outcome of OUTCOMES) ended.inc({ outcome }, status.outcomes[outcome] ?? 0);
  return registry;
}
