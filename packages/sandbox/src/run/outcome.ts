import { constants } from 'node:os';
import { type CommandPlan, type JobError, MIB, quote, signalName } from '@execfleet/protocol';
import { z } from 'zod';
import { cpuDeadlineUs } from '../cgroup/parent.ts';
import { errnoName } from '../launcher/errno.ts';
import type { Run, RunOutcome } from '../sandbox.ts';

/** What init saw. A negative count means that there was no meter for it. */
export const reportSchema = z.object({
  reason: z.enum(['none', 'timeout', 'cpu', 'memory', 'lease', 'stopped', 'disk', 'full']),
  exitCode: z.number(),
  signal: z.number(),
  failedStage: z.enum(['none', 'cwd', 'changed', 'exec']),
  errno: z.number(),
  wallUs: z.number(),
  cpuUs: z.number(),
  peakBytes: z.number(),
  oomKills: z.number(),
  limitHits: z.number(),
  workspaceBytes: z.number(),
  /** Negative if `workspaceBytes` is an estimate. */
  workspaceEntries: z.number(),
  refusedForks: z.number(),
  peakThreads: z.number(),
  /** Of the processes that were there when the job was stopped, or outlived the main one. */
  threads: z.number(),
  throttledUs: z.number(),
  scratchWasFull: z.boolean(),
  fileIsAtLimit: z.boolean(),
  gotSigxfsz: z.boolean(),
  hadAllFilesOpen: z.boolean(),
  backgroundKilled: z.number(),
});

export type Report = z.infer<typeof reportSchema>;

export const LEASE_EXPIRED: JobError = {
  code: 'unavailable',
  message: 'the job was stopped because its worker could not renew its lease',
};

const START_ERRORS: Record<string, string> = {
  ENOENT: 'it does not exist in the sandbox',
  ENOTDIR: 'a part of its path is not a directory',
  EACCES: 'permission denied',
  ENOEXEC: 'it is neither a program for this machine nor a script that starts with #!',
  E2BIG: 'its arguments and variables take more than a quarter of limits.stackBytes',
  ELOOP: 'its path has a loop of links',
  ENAMETOOLONG: 'its name is too long',
};

export function outcomeWithoutCommand(outcome: RunOutcome['outcome'], error: JobError | null = null): RunOutcome {
  return { outcome, exitCode: outcome === 'exited' ? 0 : null, signal: null, error };
}

/** `usedBytes` is what a persistent workspace held when the job started. */
export function outcomeOf(report: Report, plan: CommandPlan, usedBytes = 0): RunOutcome {
  const ended = (outcome: RunOutcome['outcome'], error: JobError | null = null): RunOutcome => ({
    outcome,
    exitCode: outcome === 'exited' ? report.exitCode : null,
    signal: report.signal > 0 ? signalName(report.signal) : null,
    error,
  });
  if (report.failedStage !== 'none') return ended('failed', startError(report, plan));

  switch (reasonOf(report, plan, usedBytes)) {
    case 'none':
      return ended(report.signal > 0 ? 'signaled' : 'exited');
    case 'timeout':
      return ended('timed_out');
    case 'cpu':
      return ended('cpu_limit');
    case 'stopped':
      return ended('cancelled');
    case 'disk':
      return ended('disk_limit');
    case 'full':
      return ended('failed', {
        code: 'sandbox_unavailable',
        message: "the disk that holds the node's workspaces is full",
      });
    case 'lease':
      return ended('worker_lost', LEASE_EXPIRED);
    case 'memory':
      if (hitOwnMemoryLimit(report, plan)) return ended('memory_limit');
      return ended('failed', {
        code: 'sandbox_unavailable',
        message:
          "the worker's host ran out of memory before the job reached its own limit; lower the worker's --memory-budget",
      });
  }
}

export function usageOf({ wallUs, cpuUs, peakBytes }: Report): Run['usage'] {
  return { wallMs: Math.round(wallUs / 1000), cpuMs: Math.round(cpuUs / 1000), peakMemoryBytes: peakBytes };
}

// A limit that was passed between two of init's polls counts too, so that the outcome does not depend on timing.
function reasonOf(report: Report, { limits, quotaBytes = Infinity }: CommandPlan, usedBytes: number): Report['reason'] {
  const { reason, oomKills, cpuUs, workspaceBytes, signal } = report;
  if (reason !== 'none') return reason;
  if (oomKills > 0) return 'memory';
  if (workspaceBytes > Math.max(quotaBytes, usedBytes)) return 'disk';
  if (usedBytes > quotaBytes && signal === constants.signals.SIGXFSZ) return 'disk';
  return cpuUs >= cpuDeadlineUs(limits) ? 'cpu' : 'none';
}

// cgroup v1 does not count a group's own out-of-memory events, but its peak tells.
export function hitOwnMemoryLimit({ limitHits, peakBytes }: Report, { limits }: CommandPlan): boolean {
  return limitHits >= 0 ? limitHits > 0 : peakBytes >= limits.memoryBytes - MIB;
}

function startError({ failedStage, errno: number }: Report, { argv, cwd, program }: CommandPlan): JobError {
  const cannotStart = `cannot start ${quote(argv[0])}`;
  if (failedStage === 'changed') {
    return {
      code: 'start_failed',
      message: `${cannotStart}: the file changed after it was authorised; submit the job again`,
    };
  }
  const errno = errnoName(number);
  let why = START_ERRORS[errno] ?? errno;
  if (failedStage === 'cwd')
    return { code: 'start_failed', message: `cannot enter cwd ${quote(cwd)}: ${why}`, errno, field: 'cwd' };

  if (errno === 'EACCES') why = 'it is not a file that the job may execute';
  if (errno === 'ENOENT' && program.file)
    why = "its interpreter or loader is missing, or outside the token's fs grants";
  return { code: 'start_failed', message: `${cannotStart}: ${why}`, errno };
}
