import { constants } from 'node:os';
import { type CommandPlan, type JobError, MIB, quote, type SandboxPlan, signalName } from '@execfleet/protocol';
import { cpuDeadlineUs } from '../cgroup/parent.ts';
import { errnoName } from '../launcher/errno.ts';
import type { Report } from '../launcher/report.ts';
import type { Run, RunOutcome } from '../sandbox.ts';

export const LEASE_EXPIRED: JobError = {
  code: 'unavailable',
  message: 'the job was stopped because its worker could not renew its lease',
};

export const SESSION_ENDED: JobError = {
  code: 'session_lost',
  message: 'the session ended before the job did; `execfleet result`, with the id of the session, says why',
  field: 'session',
};

export const DISK_FULL: JobError = {
  code: 'sandbox_unavailable',
  message: "the disk that holds the node's workspaces is full",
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
export function outcomeOf(
  report: Report,
  plan: SandboxPlan | CommandPlan,
  usedBytes = 0,
  isInSession = false,
): RunOutcome {
  const ended = (outcome: RunOutcome['outcome'], error: JobError | null = null): RunOutcome => ({
    outcome,
    exitCode: outcome === 'exited' ? report.exitCode : null,
    signal: report.signal > 0 ? signalName(report.signal) : null,
    error,
  });
  if (report.failedStage !== 'none') return ended('failed', startError(report, plan));

  switch (isInSession ? reasonInSession(report) : reasonOf(report, plan, usedBytes)) {
    case 'session':
      return ended('failed', SESSION_ENDED);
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
      return ended('failed', DISK_FULL);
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

/** It counts even if the command ended before it could be stopped, so that the outcome does not depend on timing. */
export function atOutputLimit(ended: RunOutcome): RunOutcome {
  const wasFirst = ['cancelled', 'exited', 'signaled'].includes(ended.outcome);
  return wasFirst ? { ...ended, outcome: 'output_limit', exitCode: null } : ended;
}

/** A plain job that was killed for its memory is shown all that counted against it, even if that was files. */
export function usageOf(report: Report, outcome?: RunOutcome['outcome']): Run['usage'] {
  const { wallUs, cpuUs, peakBytes, sandboxPeakBytes } = report;
  const peakMemoryBytes = outcome === 'memory_limit' ? sandboxPeakBytes : peakBytes;
  return { wallMs: Math.round(wallUs / 1000), cpuMs: Math.round(cpuUs / 1000), peakMemoryBytes };
}

// A limit that was passed between two of init's polls counts too, so that the outcome does not depend on timing.
function reasonOf(report: Report, { limits, quotaBytes = Infinity }: SandboxPlan, usedBytes: number): Report['reason'] {
  const { reason, oomKills, cpuUs, workspaceBytes, signal } = report;
  if (reason !== 'none') return reason;
  if (oomKills > 0) return 'memory';
  if (workspaceBytes > Math.max(quotaBytes, usedBytes)) return 'disk';
  if (usedBytes > quotaBytes && signal === constants.signals.SIGXFSZ) return 'disk';
  return cpuUs >= cpuDeadlineUs(limits) ? 'cpu' : 'none';
}

// The meters are the whole session's. The kernel has killed one process, which was this job's if that is how it ended.
function reasonInSession({ reason, oomKills, signal, exitCode }: Report): Report['reason'] {
  const { SIGKILL } = constants.signals;
  return reason === 'none' && oomKills > 0 && (signal === SIGKILL || exitCode === 128 + SIGKILL) ? 'memory' : reason;
}

// cgroup v1 does not count a group's own out-of-memory events, but its peak tells.
export function hitOwnMemoryLimit({ limitHits, sandboxPeakBytes }: Report, { limits }: SandboxPlan): boolean {
  return limitHits >= 0 ? limitHits > 0 : sandboxPeakBytes >= limits.memoryBytes - MIB;
}

function startError({ failedStage, errno: number }: Report, plan: SandboxPlan | CommandPlan): JobError {
  const errno = errnoName(number);
  if (failedStage === 'connect') {
    const why = errno === 'ECONNREFUSED' ? 'nothing in the session listens there' : errno;
    return { code: 'start_failed', message: `cannot connect to the port: ${why}`, errno, field: 'operation.port' };
  }
  if (failedStage === 'relay')
    return { code: 'unavailable', message: `the server in the session broke the connection off: ${errno}`, errno };
  if (failedStage === 'spawn' || !('argv' in plan)) {
    const why = errno === 'ENOSPC' ? 'it has as many terminals as it may' : errno;
    return { code: 'start_failed', message: `the session cannot start another process: ${why}`, errno };
  }
  const { argv, cwd, program } = plan;
  const cannotStart = `cannot start ${quote(argv[0])}`;
  if (failedStage === 'changed') {
    return {
      code: 'start_failed',
      message: `${cannotStart}: the file changed after it was authorised; submit the job again`,
    };
  }
  let why = START_ERRORS[errno] ?? errno;
  if (failedStage === 'cwd')
    return { code: 'start_failed', message: `cannot enter cwd ${quote(cwd)}: ${why}`, errno, field: 'cwd' };

  if (errno === 'EACCES') why = 'it is not a file that the job may execute';
  if (errno === 'ENOENT' && program.file)
    why = "its interpreter or loader is missing, or outside the token's fs grants";
  return { code: 'start_failed', message: `${cannotStart}: ${why}`, errno };
}
