import type { KeyObject } from 'node:crypto';
import {
  type Archive,
  type Checkpoint,
  type LogReport,
  logNameOf,
  openCheckpoint,
  provesConsistency,
  verifyArchivedCopy,
  verifyLog,
} from '@execfleet/audit';
import { ExecfleetError } from '@execfleet/protocol';
import type { AuditSource } from './audit-source.ts';
import { type Events, linesOf, logSourceOf } from './event-sources.ts';
import type { VerifyReport } from './verify-job.ts';

export interface Checkpoints {
  /** From `--earlier`: the log must only have grown since these. */
  earlier: Checkpoint[];
  /** Never empty. */
  current: Checkpoint[];
}

export function openCheckpoints(earlierNotes: string[], notes: string[], keys: readonly KeyObject[]): Checkpoints {
  if (notes.length === 0)
    throw new ExecfleetError(
      'unavailable',
      'there is no checkpoint; start `execfleet notary`, or give one with --checkpoint',
    );
  const open = (note: string): Checkpoint => openCheckpoint(note, keys);
  const [earlier, current] = [earlierNotes.map(open), notes.map(open)];
  const all = [...earlier, ...current];
  if (new Set(all.map(logNameOf)).size > 1)
    throw new ExecfleetError('not_verified', 'the checkpoints are of different logs');
  const [most, now] = [latestOf(all).size, latestOf(current).size];
  if (most === now) return { earlier, current };
  throw new ExecfleetError(
    'not_verified',
    `the checkpoints are not consistent: the log has shrunk from ${most} events to ${now}`,
  );
}

/** Of the events that are both in Redis and in the archive, both copies must be as they were signed. */
export async function verifyTrail(
  source: AuditSource,
  checkpoints: Checkpoints,
  first: number | undefined,
  open: (note: string) => Checkpoint,
): Promise<VerifyReport> {
  const report = await verifyEvents(logSourceOf(source), checkpoints);
  if (first === undefined || report.problems.length > 0) return report;
  const head = latestOf(checkpoints.current);
  const { why } = await verifyArchivedCopy({
    archive: source.archive,
    live: (from) => linesOf(source, from),
    open,
    first,
    head,
  });
  if (why === undefined) return report;
  return {
    ...report,
    archiveNotChecked: why,
    summary: [...report.summary, `not checked: the archive's copy, since ${why}`],
  };
}

/** The earlier checkpoints must be shown to be consistent, even if their events have been removed. */
export async function verifyEvents(source: Events, { earlier, current }: Checkpoints): Promise<VerifyReport> {
  const checkpoints = [...earlier, ...current];
  const report = await verifyLog(source, checkpoints);
  const [latest, start] = [latestOf(checkpoints), report.removed?.through ?? 0];
  const tooOld = earlier.filter(({ size }) => size < start);
  const unproven = tooOld.length === 0 ? [] : await proveGrowth(await source.archive(), tooOld, latest);
  const checked = [...tooOld, ...checkpoints.filter(({ size }) => size >= start)];
  const summary = [
    `verified: ${report.sealed - start} events of ${latest.origin} are as they were signed`,
    ...describeRemoval(report),
    ...(checked.length > 1 ? [consistent(checked)] : []),
    ...report.breaks.map(
      (seq) =>
        `break: event ${seq} records that events were lost or changed; see \`execfleet audit export --kind audit\``,
    ),
    `unsealed: ${report.unsealed} later events, which nothing vouches for`,
  ];
  return { ...report, problems: [...report.problems, ...unproven], origin: latest.origin, summary };
}

function describeRemoval({ removed }: LogReport): string[] {
  if (!removed) return [];
  const how = removed.cause === 'retention' ? 'have expired' : 'were lost';
  return [`removed: the first ${removed.through} events ${how}, as event ${removed.seq} records`];
}

export async function verifyProofs(source: AuditSource, { earlier, current }: Checkpoints): Promise<VerifyReport> {
  const checkpoints = [...earlier, ...current];
  if (checkpoints.length < 2)
    throw new ExecfleetError('invalid_args', '--proof-only needs a checkpoint to compare with, from --earlier');
  const latest = checkpoints.at(-1) as Checkpoint;
  const problems = await proveGrowth(await source.archive(), checkpoints.slice(0, -1), latest);
  return { origin: latest.origin, problems, summary: [consistent(checkpoints)] };
}

async function proveGrowth(archive: Archive, checkpoints: Checkpoint[], latest: Checkpoint): Promise<string[]> {
  const problems: string[] = [];
  for (const earlier of checkpoints.filter(({ size }) => size > 0)) {
    const proof = earlier.size <= latest.size ? await archive.consistency(earlier.size, latest.size) : [];
    if (provesConsistency(earlier, latest, proof)) continue;
    problems.push(
      `the checkpoints are not consistent: the log of ${latest.size} events does not extend that of ${earlier.size}`,
    );
  }
  return problems;
}

function latestOf(checkpoints: Checkpoint[]): Checkpoint {
  return checkpoints.reduce((one, other) => (other.size >= one.size ? other : one));
}

function consistent(checkpoints: Checkpoint[]): string {
  const sizes = checkpoints.map(({ size }) => size).sort((one, other) => one - other);
  return `consistent: from ${sizes[0]} events to ${sizes.at(-1)}, the log has only grown`;
}
