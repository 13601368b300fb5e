import type { Limits } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';

export const CONTROLLERS = ['memory', 'cpu', 'pids'] as const;
export type Controller = (typeof CONTROLLERS)[number];

/** What a new cgroup has, in both versions. */
export const CPU_PERIOD_US = 100_000;

/** A job sees its own cgroup here, read-only. Node and the JVM would otherwise size their heaps for the whole host. */
export const CGROUP_VIEW = '/sys/fs/cgroup';

/** A cgroup under which this worker may create one cgroup for each job. */
export interface CgroupParent {
  version: 'v1' | 'v2' | null;
  controllers: Controller[];
  /** What every job sees of the host's cgroups. */
  templateSteps: Step[];
  /** Makes the cgroup, with its meters and the job's view of it. */
  baseSteps(name: string): Step[];
  /** A session outlives a process that runs out of memory, and a plain job does not. */
  limitSteps(name: string, limits: Limits, isSession?: boolean): Step[];
  directories(name: string): string[];
}

export const NO_CGROUP: CgroupParent = {
  version: null,
  controllers: [],
  templateSteps: [],
  baseSteps: () => [],
  limitSteps: () => [],
  directories: () => [],
};

/** The kernel throttles only at a tick, which on a busy virtual machine comes late, however small the job's share is. */
const LATE_THROTTLE_US = 500_000;

/**
 * A throttled job gets each period's quota at the start of the period, so it can run ahead of its average. If `cpuMs`
 * is no tighter than the timeout, the deadline allows for that, and the job ends as timed out.
 */
export function cpuDeadlineUs({ cpuMs, timeoutMs, cpus }: Limits): number {
  return cpuMs * 1000 + (cpuMs >= timeoutMs * cpus ? Math.ceil(2 * cpus * CPU_PERIOD_US) + LATE_THROTTLE_US : 0);
}
