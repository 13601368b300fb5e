// What is done in a sandbox once it is built: files go in, the command runs, and files come out.
import {
  type CommandPlan,
  ExecfleetError,
  hasWorkspace,
  isExecfleetError,
  jobErrorFrom,
  messageOf,
  type OperationPlan,
  type SessionPlan,
} from '@execfleet/protocol';
import { checkQuota } from '../disk/check-quota.ts';
import { isDiskFull } from '../disk/disk-full.ts';
import { type DiskUsage, estimated, measured } from '../disk/disk-usage.ts';
import { type FileChannel, FileTransfer } from '../files/file-transfer.ts';
import { type WriteInTurn, writeInputs } from '../files/inputs/write-inputs.ts';
import { collect, type TransferContext } from '../files/outputs/collect.ts';
import type { Report } from '../launcher/report.ts';
import type { Step } from '../launcher/wire.ts';
import { type Lease, monotonicUs } from '../lease.ts';
import { runOperation } from '../operations/run-operation.ts';
import type { OutputLimit } from '../output/output-limit.ts';
import type { SecretMasks } from '../output/secret-masks.ts';
import type { CollectedFiles, Run, RunHooks, RunOutcome } from '../sandbox.ts';
import { commandSteps } from '../steps/command.ts';
import { limitsHitIn } from './limits-hit.ts';
import { atOutputLimit, DISK_FULL, LEASE_EXPIRED, outcomeOf, outcomeWithoutCommand, usageOf } from './outcome.ts';

export type LauncherRun = Omit<Run, 'stdout' | 'stderr' | 'isolation'>;

export interface RunRequest extends RunHooks {
  plan: CommandPlan | OperationPlan | SessionPlan;
  lease: Lease;
  masks: SecretMasks;
  outputLimit?: OutputLimit;
  /** For a sandbox that several jobs share. */
  writeInTurn?: WriteInTurn;
}

/** How one job reaches its sandbox, whether that is its own or a session's. */
export interface JobChannel extends FileChannel {
  /** Starts the command, and resolves once it has ended. */
  run(steps: Step[]): Promise<Report>;
  /** For an operation that has output of its own. */
  writeStdout?: (piece: Buffer) => void;
}

/** Thrown between two requests to stop a file transfer. */
export class TransferAborted extends Error {
  readonly result: RunOutcome;

  constructor(result: RunOutcome) {
    super(result.outcome);
    this.result = result;
  }
}

/** Rejects only for a fault of the sandbox. */
export async function runInLauncher(channel: JobChannel, request: RunRequest): Promise<LauncherRun> {
  const { plan, lease, signal } = request;
  if (plan.kind === 'openSession') throw new Error('this back end opens no sessions');
  const began = performance.now();
  const elapsed = (): LauncherRun['usage'] => ({
    wallMs: Math.round(performance.now() - began),
    cpuMs: 0,
    peakMemoryBytes: 0,
  });
  const transfer = new FileTransfer(channel, () => {
    if (signal?.aborted) throw new TransferAborted(outcomeWithoutCommand('cancelled'));
    // Once the lease has expired, another job may be using the workspace.
    if (lease.endsAtUs <= monotonicUs()) throw new TransferAborted(outcomeWithoutCommand('worker_lost', LEASE_EXPIRED));
    if (plan.kind === 'operation' && performance.now() - began > plan.limits.timeoutMs)
      throw new TransferAborted(outcomeWithoutCommand('timed_out'));
  });

  let diskUsage: DiskUsage | undefined;
  try {
    diskUsage = await prepare(transfer, plan, request);
    if (plan.kind === 'operation') {
      await request.operate?.(transfer);
      const context = transferContextFor(transfer, request);
      const collected = await (plan.collect
        ? collect(context, plan.collect)
        : runOperation(context, plan.operation, channel.writeStdout));
      // A sparse file that was overwritten had taken less than it seemed to.
      const hasOverrun = plan.operation.kind === 'write' && (diskUsage?.bytes ?? 0) > (plan.quotaBytes ?? Infinity);
      return {
        ...outcomeWithoutCommand(hasOverrun ? 'disk_limit' : 'exited'),
        ...collected,
        diskUsage,
        usage: elapsed(),
      };
    }
  } catch (error) {
    const result =
      error instanceof TransferAborted
        ? error.result
        : outcomeWithoutCommand('failed', isDiskFull(error, plan) ? DISK_FULL : jobErrorFrom(error));
    return { ...result, files: {}, usage: elapsed() };
  }
  if (request.beforeStart) await request.beforeStart();
  return runCommand(channel, request, plan, diskUsage);
}

/** Resolves to what a persistent workspace takes once the job's files are in it. */
async function prepare(
  transfer: FileTransfer,
  plan: CommandPlan | OperationPlan,
  { inputs, diskUsage, writeInTurn }: RunRequest,
): Promise<DiskUsage | undefined> {
  const { quotaBytes, files, directories } = plan;
  const write = (): Promise<void> => writeInputs(transfer, plan, inputs, writeInTurn);
  if (quotaBytes === undefined) return void (await write());

  const measure = async (): Promise<DiskUsage> => measured(await transfer.measure());
  // The quota is then that of a layer on disk, which starts empty.
  if (!hasWorkspace(plan.mounts)) return write().then(measure);
  const before = diskUsage ?? (await measure());
  if (files === undefined && directories === undefined) return write().then(() => before);
  const began = performance.now();
  // Nothing is refused on an estimate.
  const atMost = await checkQuota(transfer, plan, before.bytes, quotaBytes).catch(async (error: unknown) => {
    if (!diskUsage || !isExecfleetError(error, 'too_large')) throw error;
    return checkQuota(transfer, plan, (await measure()).bytes, quotaBytes).then(() => quotaBytes);
  });
  await write();
  const after = estimated(atMost, before, performance.now() - began);
  // When an estimate is due to be replaced, a command's workspace is measured as the command ends.
  const mayEstimate = after.estimateForMs > 0 || (plan.kind !== 'operation' && !transfer.reachesAnywhere);
  return mayEstimate && atMost < quotaBytes / 2 ? after : measure();
}

async function runCommand(
  channel: JobChannel,
  request: RunRequest,
  plan: CommandPlan,
  before: DiskUsage | undefined,
): Promise<LauncherRun> {
  const usedBytes = before?.bytes ?? 0;
  const report = await channel.run(commandSteps(plan, before));
  const { workspaceBytes: bytes, workspaceEntries: entries, wallUs } = report;
  const ended = outcomeOf(report, plan, usedBytes, channel.isInSession);
  const result = request.outputLimit?.isPassed && !request.signal?.aborted ? atOutputLimit(ended) : ended;
  const limitsHit = limitsHitIn(report, plan, result.outcome, usedBytes);
  const ran: LauncherRun = {
    ...result,
    limitsHit: limitsHit.length > 0 ? limitsHit : undefined,
    backgroundKilled: report.backgroundKilled || undefined,
    files: {},
    usage: usageOf(report, channel.isInSession ? undefined : result.outcome),
    diskUsage:
      bytes < 0 ? undefined : entries < 0 ? estimated(bytes, before, wallUs / 1000) : measured({ bytes, entries }),
  };
  if (!plan.collect || ['cancelled', 'worker_lost', 'failed'].includes(ran.outcome)) return ran;

  // Only blobs can be so large that a cancel should not wait for them.
  const transfer = new FileTransfer(channel, () => {
    if (request.toBlobs && (request.signal?.aborted || request.lease.endsAtUs <= monotonicUs()))
      throw new ExecfleetError('unavailable', 'the job was stopped while its files were being stored');
  });
  // The command has ended, so a failure to collect files must not replace its outcome.
  const collected: CollectedFiles & Pick<RunOutcome, 'error'> = await collect(
    transferContextFor(transfer, request),
    plan.collect,
  ).catch((error: unknown) => {
    if (isExecfleetError(error)) return { files: {}, error: error.toJSON() };
    if (error instanceof TransferAborted && error.result.error) return { files: {}, error: error.result.error };
    return {
      files: {},
      error: { code: 'sandbox_unavailable', message: `the files could not be collected: ${messageOf(error)}` },
    };
  });
  return { ...ran, ...collected };
}

function transferContextFor(
  transfer: FileTransfer,
  { masks, toBlobs, keepFiles = async () => {} }: RunRequest,
): TransferContext {
  return { transfer, masks, toBlobs, keep: keepFiles };
}
