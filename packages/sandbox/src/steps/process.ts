import { DEFAULT_STACK_BYTES, HOSTNAME, type Limits, type SandboxPlan } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';

const UNLIMITED = 2n ** 64n - 1n;

/** Just above the ids that systemd gives to containers, and far above those that useradd hands out. */
export const ID_RANGE = { first: 0x7000_0000, count: 65_535 };

/** Who a job runs as. launcher/isolation/id_maps.h shows how the ids are mapped. */
export interface Identity {
  id: number;
  /** Set when the worker is not root, and so needs a user namespace. */
  hostUser?: { uid: number; gid: number };
  /** The worker is root, and not only of a user namespace. */
  isHostRoot?: boolean;
  /** The ids for a root job's other users, or else why there are none. */
  range?: {
    first: number;
    count: number;
    subordinate?: { newuidmap: string; firstUid: number; newgidmap: string; firstGid: number };
  };
  whySingleUser?: string;
}

/** For a root job, and for any job whose workspace may hold files of the users that a root job had. */
export function idRangeSteps({ range }: Identity): Step[] {
  if (!range) return [];
  const steps: Step[] = [['id-range', range.first, range.count]];
  const own = range.subordinate;
  return own ? [...steps, ['map-range', own.newuidmap, own.firstUid, own.newgidmap, own.firstGid]] : steps;
}

export function identitySteps({ id, hostUser }: Identity): Step[] {
  return [
    ...(hostUser ? [['map-user', hostUser.uid, hostUser.gid] satisfies Step] : []),
    ['identity', id, id],
    ['hostname', HOSTNAME],
  ];
}

/** The steps that confine the job's process, apart from its identity, its root and its cgroup. */
export function processSteps(plan: SandboxPlan, { hostUser }: Identity, controllers: readonly string[]): Step[] {
  // Counted per user namespace, with init and the launcher in it; under a root worker, across all its jobs.
  const processes = plan.limits.processes + (hostUser ? 2 : 1);
  return [
    ...(plan.isRoot ? [['become-root'] satisfies Step] : []),
    ...(plan.isSession ? [['session'] satisfies Step] : []),
    ...streamSteps(plan),
    ...(plan.removableIn ?? []).map((path): Step => ['removable', path]),
    ...rlimitSteps(plan.limits),
    ...(controllers.includes('pids') ? [] : [['rlimit', 'nproc', processes, processes] satisfies Step]),
  ];
}

/** The steps for a job's terminal or its open stdin, which are made with its process. */
export function streamSteps({ pty, openStdin }: SandboxPlan): Step[] {
  return pty ? [['terminal', pty.cols, pty.rows]] : openStdin ? [['open-stdin']] : [];
}

/** For a process of a session. */
export function userSteps(dropsRoot: boolean): Step[] {
  return dropsRoot ? [['ordinary-user']] : [];
}

function rlimitSteps(limits: Limits): Step[] {
  // Init enforces CPU time. This rlimit is a backstop, and is set higher because it counts in coarse ticks.
  const cpuSeconds = Math.ceil(limits.cpuMs / 1000) + 2;
  return [
    ['rlimit', 'cpu', cpuSeconds, cpuSeconds + Math.max(1, Math.ceil(limits.graceMs / 1000))],
    ['rlimit', 'fsize', limits.fileBytes, limits.fileBytes],
    ['rlimit', 'nofile', limits.openFiles, limits.openFiles],
    // Unless it has a limit, a job may raise its stack, which counts as memory.
    ['rlimit', 'stack', limits.stackBytes ?? DEFAULT_STACK_BYTES, limits.stackBytes ?? UNLIMITED],
    // With a limit of 0 the kernel would still start the host's crash handler. The special value 1 prevents that.
    ['rlimit', 'core', 1, 1],
    ['rlimit', 'nice', 0, 0],
    ['rlimit', 'rtprio', 0, 0],
  ];
}
