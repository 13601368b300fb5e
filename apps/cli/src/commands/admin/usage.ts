import { formatRoughBytes, printable } from '@execfleet/protocol';
import type { SubjectUsage } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { printLines } from '../../output/terminal.ts';
import { withClient } from '../../process/with-fleet.ts';

const HEADINGS = ['subject', 'waiting', 'running', 'finished', 'CPU s', 'memory MiB s', 'stored', 'CPU quota'];

export async function usage(flags: SettingOverrides & { subject?: string; json?: boolean }): Promise<void> {
  const subjects = await withClient(settingsFrom(flags), (client) => client.usage({ subject: flags.subject }));
  if (flags.json) return printLines(subjects.map((each) => JSON.stringify(each)));
  const rows = [HEADINGS, ...subjects.map(cellsOf)];
  const widths = HEADINGS.map((_, at) => rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), 0));
  const padded = rows.map((row) => row.map((cell, at) => cell.padEnd(widths[at] ?? 0)));
  await printLines(padded.map((row) => row.join('  ').trimEnd()));
}

function cellsOf({ subject, waiting, running, jobs, cpuMs, memoryMibSeconds, storedBytes, cpuQuota }: SubjectUsage) {
  const seconds = (ms: number): string => (ms / 1000).toFixed(1);
  return [
    printable(subject),
    ...[waiting, running, jobs].map(String),
    seconds(cpuMs),
    memoryMibSeconds.toFixed(1),
    formatRoughBytes(Object.values(storedBytes).reduce((sum, bytes) => sum + bytes)),
    cpuQuota ? `${seconds(cpuQuota.usedMs)} of ${seconds(cpuQuota.limitMs)} s, until ${cpuQuota.resetsAt}` : '-',
  ];
}
