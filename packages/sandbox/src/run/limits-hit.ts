import type { LimitName, Outcome, SandboxPlan } from '@execfleet/protocol';
import type { Report } from '../launcher/report.ts';
import { hitOwnMemoryLimit } from './outcome.ts';

/**
 * A busy job is often throttled briefly. Throttling is reported only if it took at least this share of the job's time.
 */
const SIGNIFICANT_THROTTLE_SHARE = 0.25;

/** The limits that the job reached, other than the one that its outcome names. `usedBytes` is as for `outcomeOf`. */
export function limitsHitIn(report: Report, plan: SandboxPlan, outcome: Outcome, usedBytes = 0): LimitName[] {
  const { limits, files = {}, quotaBytes = Infinity } = plan;
  const hasInputAtLimit = (): boolean => Object.values(files).some(({ bytes }) => bytes === limits.fileBytes);
  const reached: [LimitName, boolean][] = [
    // The default CPU limit only restates the timeout, and a busy job passes it during the grace period.
    [
      'cpuMs',
      outcome !== 'cpu_limit' && limits.cpuMs < limits.timeoutMs * limits.cpus && report.cpuUs >= limits.cpuMs * 1000,
    ],
    ['memoryBytes', outcome !== 'memory_limit' && report.oomKills > 0 && hitOwnMemoryLimit(report, plan)],
    ['cpus', outcome === 'timed_out' && report.throttledUs >= SIGNIFICANT_THROTTLE_SHARE * report.wallUs],
    ['processes', hitOwnProcessLimit(report, plan)],
    // In a workspace that is over its quota, every write gets that signal.
    ['fileBytes', (report.gotSigxfsz && usedBytes <= quotaBytes) || (report.fileIsAtLimit && !hasInputAtLimit())],
    ['openFiles', report.hadAllFilesOpen],
    ['scratchBytes', report.scratchWasFull],
  ];
  return reached.filter(([, isReached]) => isReached).map(([name]) => name);
}

// A fork that a limit above the job's cgroup refused is counted too. The peak, where the kernel has one, tells them apart.
function hitOwnProcessLimit({ refusedForks, peakThreads, threads, reason }: Report, { limits }: SandboxPlan): boolean {
  // A main process that ended by itself had gone before the threads were counted.
  if (refusedForks < 0) return threads > 0 && threads + (reason === 'none' ? 1 : 0) >= limits.processes;
  return refusedForks > 0 && (peakThreads < 0 || peakThreads >= limits.processes);
}
