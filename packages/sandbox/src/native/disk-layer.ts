// An overlay needs extended attributes to remove or replace a directory. Before Linux 6.6, a tmpfs has none that an
// ordinary user may set. There, a job's changes to its image and its inputs go to a directory on disk, under a quota.
import { release } from 'node:os';
import { messageOf, type Plan, persistsAll, type SandboxPlan } from '@execfleet/protocol';
import { isOldKernel } from '../probe/remedies.ts';
import { runWithoutSandbox } from '../run/run-plan.ts';
import type { DiskLayer, Run } from '../sandbox.ts';
import type { Identity } from '../steps/process.ts';

export function needsDiskLayer(plan: SandboxPlan, { isHostRoot }: Identity): boolean {
  const hasOverlayOnScratch = plan.layers !== undefined || (plan.isRoot === true && !persistsAll(plan.mounts));
  return hasOverlayOnScratch && !isHostRoot && isOldKernel(release(), '6.6');
}

/** Never rejects. The layer counts against the workspace's quota if there is one, and else against scratch space. */
export async function runOnDiskLayer(
  newLayer: () => DiskLayer,
  plan: Exclude<Plan, { kind: 'http' }>,
  run: (layer: string, plan: Plan) => Promise<Run>,
): Promise<Run> {
  let layer: DiskLayer;
  try {
    layer = newLayer();
  } catch (error) {
    return runWithoutSandbox({ code: 'sandbox_unavailable', message: `the sandbox failed: ${messageOf(error)}` });
  }
  const ended = await run(layer.directory, {
    ...plan,
    quotaBytes: plan.quotaBytes ?? plan.limits.scratchBytes,
  });
  // If this fails, the image cache tries again.
  await layer.discard?.().catch(() => {});
  // What was measured included the layer.
  return { ...ended, diskUsage: undefined };
}
