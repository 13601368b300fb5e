import {
  type Archive,
  type Checkpoint,
  type LogReport,
  logNameOf,
  openCheckpoint,
  provesConsistency,
  splitCheckpoints,
  verifyArchivedCopy,
  verifyLog,
} from '@execfleet/audit';
import { ExecfleetError, isExecfleetError, MIB } from '@execfleet/protocol';
import { cosignedCheckpoint, notaryKeysFrom } from '@execfleet/sdk/internal';
import { notaryPublicKeyOf, settingsFrom } from '../../flags/settings.ts';
import { cosignedWaitOf, type WaitFlags } from '../../flags/witness-flags.ts';
import { readInput } from '../../input/input-file.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { type AuditSource, type SourceFlags, withAuditSource } from './audit-source.ts';
import { type Events, fileSource, linesOf, logSourceOf } from './event-sources.ts';
import { type JobFiles, type VerifyReport, verifyJob } from './verify-job.ts';
import { withQuorum } from './verify-witnesses.ts';

const LARGEST_HISTORY_BYTES = 64 * MIB;

interface VerifyFlags extends SourceFlags, JobFiles, WaitFlags {
  checkpoint?: string;
  earlier?: string;
  proofOnly?: boolean;
  json?: boolean;
}

export async function verify(file: string | undefined, flags: VerifyFlags): Promise<void> {
  const { problems, summary, ...facts } = await verifyTarget(file, flags).catch((error: unknown): VerifyReport => {
    if (!isExecfleetError(error, 'not_verified')) throw error;
    return { problems: [error.message], summary: [] };
  });
  const ok = problems.length === 0;
  if (flags.json) await printJson({ ok, problems, ...facts });
  else await printLines(ok ? summary : ['NOT VERIFIED', ...problems.map((problem) => `  ${problem}`)], true);
  if (!ok) process.exitCode = EXIT.failure;
}

async function verifyTarget(file: string | undefined, flags: VerifyFlags): Promise<VerifyReport> {
  const settings = settingsFrom(flags);
  const isJob = (flags.receipt ?? flags.attestation ?? flags.result) !== undefined;
  if (file !== undefined && (isJob || flags.archive || flags.proofOnly)) {
    throw new ExecfleetError(
      'invalid_args',
      'a file of events does not go with --archive, --proof-only, --receipt, --attestation or --result',
    );
  }
  if (
    isJob &&
    (flags.receipt ?? flags.attestation) === undefined &&
    (flags.witnesses ?? flags.witnessQuorum) !== undefined
  )
    throw new ExecfleetError('invalid_args', 'witnesses do not sign a result by itself; add its --receipt');
  if (isJob) return verifyJob(flags, settings);

  const keys = notaryKeysFrom(notaryPublicKeyOf(settings));
  const read = async (path: string | undefined): Promise<string[]> =>
    path === undefined ? [] : splitCheckpoints(await readInput(path, 'a checkpoint', LARGEST_HISTORY_BYTES));
  const [earlier, given] = [await read(flags.earlier), await read(flags.checkpoint)];
  const wait = cosignedWaitOf(settings, flags);

  /** The checkpoints to verify against: those that were given, or else the latest. */
  async function notesFrom(source: AuditSource, latest: string | undefined): Promise<string[]> {
    if (given.length > 0 || latest === undefined) return given;
    return [wait ? await cosignedCheckpoint(await source.archive(), latest, wait) : latest];
  }

  function open(notes: string[]): Checkpoint[] {
    if (notes.length === 0)
      throw new ExecfleetError(
        'unavailable',
        'there is no checkpoint; start `execfleet notary`, or give one with --checkpoint',
      );
    const checkpoints = [...earlier, ...notes].map((note) => openCheckpoint(note, keys));
    const largest = (some: Checkpoint[]): number => some.reduce((most, { size }) => Math.max(most, size), 0);
    const [before, after] = [largest(checkpoints.slice(0, earlier.length)), largest(checkpoints.slice(earlier.length))];
    if (new Set(checkpoints.map(logNameOf)).size > 1)
      throw new ExecfleetError('not_verified', 'the checkpoints are of different logs');
    if (before <= after) return checkpoints;
    throw new ExecfleetError(
      'not_verified',
      `the checkpoints are not consistent: the log has shrunk from ${before} events to ${after}`,
    );
  }

  if (file !== undefined) {
    const fetch = async (source: AuditSource) => notesFrom(source, (await source.state()).checkpoint);
    const notes = given.length > 0 ? given : await withAuditSource(flags, fetch).catch(needsCheckpoint);
    const outcome = withQuorum(
      await verifyEvents(fileSource(file, settings), open(notes), earlier.length),
      notes,
      wait?.quorum,
    );
    const hint =
      'this is against the latest checkpoint; if the file is older, give the one that was taken with it, with --checkpoint';
    return given.length === 0 && outcome.problems.some((each) => each.includes('cut off'))
      ? { ...outcome, problems: [...outcome.problems, hint] }
      : outcome;
  }
  return withAuditSource(flags, async (source) => {
    if (settings.url !== undefined && !flags.proofOnly) await requireEveryEvent(source);
    const { checkpoint, problem, liveFrom } = await source.state();
    const notes = await notesFrom(source, checkpoint);
    const checkpoints = open(notes);
    const outcome = await (flags.proofOnly
      ? verifyProofs(source, checkpoints)
      : verifyTrail(source, checkpoints, earlier.length, liveFrom, (note) => openCheckpoint(note, keys)));
    return withQuorum(
      { ...outcome, problems: [...outcome.problems, ...(problem ? [problem] : [])] },
      notes,
      wait?.quorum,
    );
  });
}

/**
 * A gateway's stream shows a token that has no role only its own events, which would look like a log with holes. Its
 * archive refuses such a token instead. Any other fault of the archive is reported later.
 */
async function requireEveryEvent(source: AuditSource): Promise<void> {
  try {
    await (await source.archive()).page(1);
  } catch (error) {
    if (isExecfleetError(error, 'permission_denied')) throw error;
  }
}

function needsCheckpoint(error: unknown): never {
  throw isExecfleetError(error, 'not_found')
    ? new ExecfleetError('invalid_args', 'give the checkpoint to verify against, with --checkpoint')
    : error;
}

/** Of the events that are both in Redis and in the archive, both copies must be as they were signed. */
async function verifyTrail(
  source: AuditSource,
  checkpoints: Checkpoint[],
  earlier: number,
  first: number | undefined,
  open: (note: string) => Checkpoint,
): Promise<VerifyReport> {
  const report = await verifyEvents(logSourceOf(source), checkpoints, earlier);
  if (first === undefined || report.problems.length > 0) return report;
  const head = latestOf(checkpoints);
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

/** The first `earlier` of the checkpoints must be shown to be consistent, even if their events have been removed. */
async function verifyEvents(source: Events, checkpoints: Checkpoint[], earlier: number): Promise<VerifyReport> {
  const report = await verifyLog(source, checkpoints);
  const [latest, start] = [latestOf(checkpoints), report.removed?.through ?? 0];
  const tooOld = checkpoints.slice(0, earlier).filter(({ size }) => size < start);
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

async function verifyProofs(source: AuditSource, checkpoints: Checkpoint[]): Promise<VerifyReport> {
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
