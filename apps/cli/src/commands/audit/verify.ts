import { openCheckpoint, splitCheckpoints } from '@execfleet/audit';
import { ExecfleetError, isExecfleetError, MIB } from '@execfleet/protocol';
import { cosignedCheckpoint, notaryKeysFrom } from '@execfleet/sdk/internal';
import { notaryPublicKeyOf, settingsFrom } from '../../flags/settings.ts';
import { cosignedWaitOf, type WaitFlags } from '../../flags/witness-flags.ts';
import { readInput } from '../../input/input-file.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { type AuditSource, type SourceFlags, withAuditSource } from './audit-source.ts';
import { fileSource } from './event-sources.ts';
import { type Checkpoints, openCheckpoints, verifyEvents, verifyProofs, verifyTrail } from './verify-events.ts';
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

  const open = (notes: string[]): Checkpoints => openCheckpoints(earlier, notes, keys);

  if (file !== undefined) {
    const fetch = async (source: AuditSource) => notesFrom(source, (await source.state()).checkpoint);
    const notes = given.length > 0 ? given : await withAuditSource(flags, fetch).catch(needsCheckpoint);
    const outcome = withQuorum(await verifyEvents(fileSource(file, settings), open(notes)), notes, wait?.quorum);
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
      : verifyTrail(source, checkpoints, liveFrom, (note) => openCheckpoint(note, keys)));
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
