import { type Isolation, type Plan, persistsAll, type SandboxPlan } from '@execfleet/protocol';
import { listenersFor } from '../egress/listeners.ts';
import type { PreparedSandbox } from '../launcher/client.ts';
import type { OutputHandlers } from '../launcher/job-process.ts';
import type { Lease } from '../lease.ts';
import { plainJob } from '../run/plain-job.ts';
import { type RunRequest, runInLauncher } from '../run/run-in-launcher.ts';
import { type RunInSandbox, runPlan } from '../run/run-plan.ts';
import type { PreparedRun, Run, RunHooks } from '../sandbox.ts';
import { runSession } from '../session/run-session.ts';
import type { Identity } from '../steps/process.ts';
import type { SandboxSteps } from './sandbox-steps.ts';
import type { Slot, SlotJob } from './slot.ts';
import type { SlotPool } from './slot-pool.ts';

export const NAMESPACES = ['pid', 'mount', 'ipc', 'uts', 'network', 'cgroup'];

export interface PoolRunner {
  pool: SlotPool;
  identity: Identity;
  stepsFor(plan: SandboxPlan): SandboxSteps;
}

/** Carries out a plan in one of the pool's slots. */
export function runInPool(runner: PoolRunner, plan: Plan, lease: Lease, hooks: RunHooks): Promise<Run> {
  const runInSlot: RunInSandbox = (request, io) =>
    withSandbox(runner, request.plan, { listeners: io.listeners }, (...built) => carryOut(...built, request, io));
  return runPlan(runInSlot, plan, lease, hooks);
}

/** Building a sandbox for root, or for what lasts outside /workspace, writes to the host's disk. */
export function canBePrepared({ isRoot, isSession, mounts }: SandboxPlan): boolean {
  // Until its job has started, a workspace may be closed to the worker, and a part of it would then be left out.
  const hasPart = mounts.some(({ kind, path, area }) => kind === 'workspace' && path !== area);
  return !(isRoot || isSession || hasPart || persistsAll(mounts));
}

/** Builds the plan's sandbox now, and leaves it waiting. */
export function prepareInPool(runner: PoolRunner, plan: SandboxPlan): PreparedRun {
  const listeners = listenersFor(plan);
  let decide: (job?: Parameters<RunInSandbox>) => void = () => {};
  const decided = new Promise<Parameters<RunInSandbox> | undefined>((resolve) => {
    decide = resolve;
  });
  const ended = withSandbox(runner, plan, { listeners, isAhead: true }, async (...built) => {
    const job = await decided;
    return job && carryOut(...built, ...job);
  });
  // A run reports the failure. Without one there is nobody to tell.
  const settled = ended.catch(() => {});
  const runInSlot: RunInSandbox = async (...job) => {
    decide(job);
    return (await ended) ?? Promise.reject(new Error('it has been discarded'));
  };
  return {
    run: (staged, lease, hooks) => runPlan(runInSlot, staged, lease, hooks, listeners),
    async discard() {
      decide();
      await settled;
      listeners.close();
    },
  };
}

async function withSandbox<Value>(
  { pool, identity, stepsFor }: PoolRunner,
  plan: SandboxPlan,
  job: Omit<SlotJob, 'steps'>,
  use: (sandbox: PreparedSandbox, isolation: Isolation) => Promise<Value>,
): Promise<Value> {
  const steps = stepsFor(plan);
  const slot = await pool.take(plan, steps.base);
  try {
    const value = await slot.withSandbox(plan, { ...job, steps }, (sandbox) =>
      use(sandbox, isolationOf(slot, identity, plan)),
    );
    if (plan.isSession) await slot.close();
    else pool.release(slot);
    return value;
  } catch (error) {
    await slot.close();
    throw error;
  }
}

async function carryOut(
  sandbox: PreparedSandbox,
  isolation: Isolation,
  request: RunRequest,
  output: OutputHandlers,
): ReturnType<RunInSandbox> {
  const { plan } = request;
  const done = await (plan.kind === 'openSession'
    ? runSession(sandbox, { ...request, plan }, isolation)
    : runInLauncher(plainJob(sandbox, request, output), request));
  return { ...done, isolation };
}

function isolationOf({ cgroupParent }: Slot, { id, hostUser }: Identity, plan: SandboxPlan): Isolation {
  return {
    backend: 'native',
    namespaces: hostUser || plan.isRoot ? ['user', ...NAMESPACES] : NAMESPACES,
    cgroup: cgroupParent.version,
    controllers: cgroupParent.controllers,
    seccomp: true,
    landlock: plan.removableIn !== undefined,
    uid: hostUser?.uid ?? id,
    ...(plan.isRoot && { user: 'root' }),
    ...(plan.image && { image: plan.image.name }),
  };
}
