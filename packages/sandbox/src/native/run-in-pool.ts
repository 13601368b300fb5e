import type { Isolation, SandboxPlan } from '@execfleet/protocol';
import { plainJob } from '../run/plain-job.ts';
import { runInLauncher } from '../run/run-in-launcher.ts';
import type { RunInSandbox } from '../run/run-plan.ts';
import { runSession } from '../session/run-session.ts';
import type { Identity } from '../steps/process.ts';
import type { SandboxSteps } from './sandbox-steps.ts';
import type { Slot } from './slot.ts';
import type { SlotPool } from './slot-pool.ts';

export const NAMESPACES = ['pid', 'mount', 'ipc', 'uts', 'network', 'cgroup'];

/** Carries out each plan in one of the pool's slots. */
export function runInPool(
  pool: SlotPool,
  identity: Identity,
  stepsFor: (plan: SandboxPlan) => SandboxSteps,
): RunInSandbox {
  return async (request, { listeners, ...output }) => {
    const { plan } = request;
    const steps = stepsFor(plan);
    const slot = await pool.take(plan, steps.base);
    const isolation = isolationOf(slot, identity, plan);
    try {
      const done = await slot.withSandbox(plan, { listeners, steps }, (sandbox) =>
        plan.kind === 'openSession'
          ? runSession(sandbox, { ...request, plan }, isolation)
          : runInLauncher(plainJob(sandbox, request, output), request),
      );
      if (plan.isSession) await slot.close();
      else pool.release(slot);
      return { ...done, isolation };
    } catch (error) {
      await slot.close();
      throw error;
    }
  };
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
