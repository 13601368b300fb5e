import type { Metrics } from '@execfleet/telemetry/metrics';
import type { Witnessing } from './witnessing.ts';

const GAUGES = [
  ['isUp', 'execfleet_witness_up', '1 if the last request to this witness ended in a cosignature'],
  ['behind', 'execfleet_witness_lag_events', 'Sealed events that this witness has not cosigned'],
  ['isInConflict', 'execfleet_witness_conflict', '1 if this witness says that it has seen another history of the log'],
] as const;

export function addWitnessMetrics(metrics: Metrics, { status }: Witnessing): void {
  for (const [field, name, help] of GAUGES)
    metrics.gaugeBy(name, help, 'witness', () => status().map((each) => [each.name, Number(each[field])]));
}
