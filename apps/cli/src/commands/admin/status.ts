import { formatBytes, formatRoughBytes, printable } from '@execfleet/protocol';
import type { FleetStatus } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { describeIsolation } from '../../output/describe-isolation.ts';
import { printJson, printLine } from '../../output/terminal.ts';
import { withClient } from '../../process/with-fleet.ts';

const MOST_LISTED = 10;

export async function status(flags: SettingOverrides & { json?: boolean }): Promise<void> {
  const found = await withClient(settingsFrom(flags), (client) => client.status());
  if (flags.json) return printJson(found);
  for (const line of describe(found)) await printLine(printable(line));
}

function describe({
  waiting,
  oldestWaitingMs,
  running,
  waitingBySubject,
  pools,
  waitingWithoutWorker,
  bounds,
  storedBytes,
  outcomes,
  callbacks,
  auditEvents,
  auditLagMs,
  notary,
  workers,
}: FleetStatus): string[] {
  const busiest = largestFirst(waitingBySubject).slice(0, MOST_LISTED);
  const caps = [
    ...(bounds.runningPerSubject === undefined ? [] : [`${bounds.runningPerSubject} a subject`]),
    ...(bounds.runningPerNamespace === undefined ? [] : [`${bounds.runningPerNamespace} in all`]),
  ];
  const stored = Object.values(storedBytes).reduce((sum, bytes) => sum + bytes);
  const parts = Object.entries(storedBytes).map(([name, bytes]) => `${name} ${formatRoughBytes(bytes)}`);
  return [
    `waiting   ${waiting} (at most ${bounds.perSubject} a subject, ${bounds.perNamespace} in all)${oldest(oldestWaitingMs)}`,
    ...busiest.map((entry) => `            ${entry}`),
    `running   ${running}${caps.length > 0 ? ` (at most ${caps.join(', ')})` : ''}`,
    `finished  ${largestFirst(outcomes).join(', ') || 0}`,
    ...describeCallbacks(callbacks),
    `audit     ${auditEvents} events, ${Math.max(auditEvents - (notary?.sealed ?? 0), 0)} unsealed${oldest(auditLagMs)}${notary?.running ? '' : '; no notary is running'}`,
    ...(notary?.problem ? [`            BREAK: ${notary.problem}`] : []),
    `stored    ${formatRoughBytes(stored)} of ${formatBytes(bounds.bytes)} (${parts.join(', ')})`,
    `pools     ${pools.length}${waitingWithoutWorker > 0 ? `; no worker can run ${waitingWithoutWorker} of the waiting jobs` : ''}`,
    ...pools.slice(0, MOST_LISTED).map((pool) => `            ${describePool(pool)}`),
    `workers   ${workers.length}`,
    ...workers.map(({ id, running: busy, slots, ready, draining, isolation, labels = {} }) =>
      `            ${id}  ${busy}/${slots} busy${ready === false ? ', not ready' : ''}${draining ? ', draining' : ''}  ${describeIsolation(isolation)}  ${Object.entries(
        labels,
      )
        .map((label) => label.join('='))
        .join(' ')}`.trimEnd(),
    ),
  ];
}

function describeCallbacks(callbacks: FleetStatus['callbacks']): string[] {
  const { pending = 0, delivered = 0, failed = 0 } = callbacks ?? {};
  return pending + delivered + failed > 0
    ? [`callbacks ${pending} pending, ${delivered} delivered, ${failed} failed`]
    : [];
}

function describePool({ name, waiting, workers }: FleetStatus['pools'][number]): string {
  return `${name}: ${waiting} waiting, ${workers || 'NO'} ${workers > 1 ? 'workers' : 'worker'}`;
}

function oldest(ms: number): string {
  if (ms < 1000) return '';
  return `, the oldest for ${ms < 120_000 ? `${Math.round(ms / 1000)} s` : `${Math.round(ms / 60_000)} min`}`;
}

function largestFirst(counts: Record<string, number>): string[] {
  return Object.entries(counts)
    .sort(([, one], [, other]) => other - one)
    .map(([name, count]) => `${count} ${name}`);
}
