import { DEFAULTS, type Isolation, type PathResolver } from '@execfleet/protocol';
import { NO_CGROUP } from '../cgroup/parent.ts';
import { choosePlacement } from '../cgroup/placement.ts';
import { sweepAbandoned } from '../cgroup/sweep.ts';
import { launcherBinary } from '../launcher-binary.ts';
import { cgroupWarnings, probe } from '../probe/probe.ts';
import { remediesFor } from '../probe/remedies.ts';
import { type HostMap, type HostMapConfig, mapHost, withWorkspace } from '../rootfs/host-map.ts';
import { hostView } from '../rootfs/host-view.ts';
import { programDigester } from '../rootfs/program-digest.ts';
import { resolveIn } from '../rootfs/resolve.ts';
import { runPlan } from '../run/run-plan.ts';
import type { Sandbox, SandboxConfig } from '../sandbox.ts';
import { hostCpus } from '../steps/generated-files.ts';
import { type Identity, processSteps } from '../steps/process.ts';
import { commonRootSteps, ownRootSteps } from '../steps/root.ts';
import type { Confinement } from './prewarm.ts';
import { runInPool } from './run-in-pool.ts';
import { Slot } from './slot.ts';
import { SlotPool } from './slot-pool.ts';

/** Opens the native back end, having proved with a real sandbox that this host can isolate jobs. */
export async function openNativeSandbox(config: SandboxConfig): Promise<Sandbox> {
  const launcher = config.launcherPath ?? (await launcherBinary());
  const map = mapHost(config);
  const identity = identityFor(config.jobUid ?? DEFAULTS.jobUid);
  const placement = await choosePlacement(launcher);

  let first: Slot | undefined;
  const pool = new SlotPool(async () => {
    const slot = await Slot.open(placement);
    first ??= slot;
    if (slot.cgroupParent.controllers.length >= first.cgroupParent.controllers.length) return slot;
    await slot.close();
    throw new Error('a new launcher got fewer cgroup controllers than the probe did');
  }, config.onIdleFault);
  const runnerOn = (mapped: HostMap) => ({
    ...resolverOf(mapped, first?.landlock === true),
    run: runPlan.bind(null, runInPool(pool, identity, confinementFor(identity, mapped))),
  });

  try {
    const isolation = (await probe(runnerOn(map), remediesFor)).isolation as Isolation;
    const warnings = cgroupWarnings(isolation, config.allowMissingCgroup);
    await sweepAbandoned(first?.cgroupParent ?? NO_CGROUP);
    const digest = programDigester(isolation.uid);
    const viewOf = (mapped: HostMap): Sandbox => ({
      ...runnerOn(mapped),
      isolation,
      warnings,
      digestProgram: (plan) => digest('program' in plan ? plan.program.file : undefined),
      withMounts: (next) => viewOf(mapHost(next)),
      inWorkspace: (directory) => viewOf(withWorkspace(mapped, directory)),
      close: () => pool.close(),
    });
    return viewOf(map);
  } catch (error) {
    await pool.close();
    throw error;
  }
}

function confinementFor(identity: Identity, map: HostMap): Confinement {
  return {
    common: (plan) => commonRootSteps(plan, map, identity.id),
    own: (plan, controllers) => [...ownRootSteps(plan, map, identity.id), ...processSteps(plan, identity, controllers)],
  };
}

/** Resolves paths as the native back end would, for authorizing jobs without running them. It assumes Landlock. */
export function hostResolver(config: HostMapConfig): PathResolver {
  return resolverOf(mapHost(config), true);
}

function resolverOf(map: HostMap, landlock: boolean): PathResolver {
  return { host: { links: map.links, landlock, cpus: hostCpus() }, resolve: resolveIn.bind(null, hostView(map)) };
}

function identityFor(id: number): Identity {
  const [uid = 0, gid = 0] = [process.geteuid?.(), process.getegid?.()];
  return uid === 0 ? { id } : { id, hostUser: { uid, gid } };
}
