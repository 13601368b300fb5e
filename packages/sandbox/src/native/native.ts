import { DEFAULTS, type Isolation, type PathResolver, persistsAll } from '@execfleet/protocol';
import { NO_CGROUP } from '../cgroup/parent.ts';
import { choosePlacement } from '../cgroup/placement.ts';
import { sweepAbandoned } from '../cgroup/sweep.ts';
import { launcherBinary } from '../launcher-binary.ts';
import { cgroupWarnings, probe } from '../probe/probe.ts';
import { remediesFor } from '../probe/remedies.ts';
import { lastingLayer } from '../rootfs/changes.ts';
import { type HostMap, type HostMapConfig, mapHost, withWorkspace } from '../rootfs/host-map.ts';
import { hostView } from '../rootfs/host-view.ts';
import { imageFacts, imageView, withImage } from '../rootfs/image-root.ts';
import { programDigester } from '../rootfs/program-digest.ts';
import { resolveIn } from '../rootfs/resolve.ts';
import type { Resolver, RootImage, Sandbox, SandboxConfig } from '../sandbox.ts';
import { hostCpus } from '../steps/generated-files.ts';
import { Templates } from '../steps/template.ts';
import { needsDiskLayer, runOnDiskLayer } from './disk-layer.ts';
import { describeIds, identityFor, withProvedRange } from './identity.ts';
import { runRootTask } from './root-task.ts';
import { canBePrepared, type PoolRunner, prepareInPool, runInPool } from './run-in-pool.ts';
import { sandboxSteps } from './sandbox-steps.ts';
import { Slot } from './slot.ts';
import { SlotPool } from './slot-pool.ts';

/** Opens the native back end, having proved with a real sandbox that this host can isolate jobs. */
export async function openNativeSandbox(config: SandboxConfig): Promise<Sandbox> {
  const launcher = config.launcherPath ?? (await launcherBinary());
  const map = mapHost(config);
  let identity = identityFor(config.jobUid ?? DEFAULTS.jobUid);
  const placement = await choosePlacement(launcher);

  let first: Slot | undefined;
  const pool = new SlotPool(async () => {
    const slot = await Slot.open(placement);
    first ??= slot;
    if (slot.cgroupParent.controllers.length >= first.cgroupParent.controllers.length) return slot;
    await slot.close();
    throw new Error('a new launcher got fewer cgroup controllers than the probe did');
  }, config.onIdleFault);
  function runnerOn(
    mapped: HostMap,
    image?: RootImage,
    templates = new Templates(),
  ): Resolver & Pick<Sandbox, 'run' | 'prepare'> {
    const on = (each: HostMap): PoolRunner => ({
      ...{ pool, identity },
      stepsFor: (plan) => sandboxSteps(plan, each, identity, templates),
    });
    return {
      ...resolverOf(mapped, first?.landlock === true, image),
      prepare: (plan) => (canBePrepared(plan) ? prepareInPool(on(mapped), plan) : undefined),
      run(plan, lease, hooks) {
        if (hooks.prepared) return hooks.prepared.run(plan, lease, hooks);
        // Only the image cache can remove the files of a root job's other users.
        const newLayer = 'isRoot' in plan && plan.isRoot ? image?.newLayer : hooks.newLayer;
        if (!newLayer || plan.kind === 'http' || !needsDiskLayer(plan, identity))
          return runInPool(on(mapped), plan, lease, hooks);
        return runOnDiskLayer(newLayer, plan, (temporaryLayer, onDisk) =>
          runInPool(on({ ...mapped, temporaryLayer }), onDisk, lease, hooks),
        );
      },
    };
  }

  try {
    const isolation = (await probe(runnerOn(map), remediesFor)).isolation as Isolation;
    const warnings = cgroupWarnings(isolation, config.allowMissingCgroup);
    await sweepAbandoned(first?.cgroupParent ?? NO_CGROUP);
    identity = await withProvedRange(identity, runnerOn(map));
    const root = { ...describeIds(identity), run: runRootTask.bind(null, runnerOn) };
    const digest = programDigester(isolation.uid);
    function viewOf(mapped: HostMap, image?: RootImage, templates = new Templates()): Sandbox {
      const inImages = new WeakMap<RootImage, Sandbox>();
      return {
        ...runnerOn(mapped, image, templates),
        ...{ isolation, warnings, launcher, root },
        digestProgram: (plan) => digest('program' in plan ? plan.program.file : undefined),
        withMounts: (next) => viewOf(mapHost(next)),
        inWorkspace: (directory, changes) => viewOf(withWorkspace(mapped, directory, changes), image, templates),
        inImage(next) {
          const view = inImages.get(next) ?? viewOf(withImage(mapped, next), next);
          inImages.set(next, view);
          return view;
        },
        close: () => pool.close(),
      };
    }
    return viewOf(map);
  } catch (error) {
    await pool.close();
    throw error;
  }
}

/** Resolves paths as the native back end would, for authorizing jobs without running them. It assumes Landlock. */
export function hostResolver(config: HostMapConfig): PathResolver {
  return resolverOf(mapHost(config), true);
}

function resolverOf(map: HostMap, landlock: boolean, image?: RootImage): Resolver {
  const host = { links: map.links, landlock, cpus: hostCpus() };
  const onHost = hostView(map);
  if (!image) return { host, resolve: (lookup, adapt) => resolveIn(adapt?.(onHost) ?? onHost, lookup) };
  return {
    host: { ...host, ...imageFacts(image) },
    async resolve(lookup, adapt) {
      const layer = persistsAll(lookup.mounts) ? lastingLayer(map, image) : undefined;
      const view = imageView(map, image.rootfs, layer && `${layer}/upper`);
      return resolveIn(adapt?.(view) ?? view, lookup);
    },
  };
}
