// An overlay needs extended attributes to rename or replace a directory, as dpkg does. Before Linux 6.6, a tmpfs has none
// that an ordinary user may set. There, a root job's changes go to a directory on disk, under a quota.
import { release } from 'node:os';
import { messageOf, type Plan, persistsAll } from '@execfleet/protocol';
import { isOldKernel } from '../probe/remedies.ts';
import { runWithoutSandbox } from '../run/run-plan.ts';
import type { RootImage, Run } from '../sandbox.ts';
import type { Identity } from '../steps/process.ts';

type RootPlan = Exclude<Plan, { kind: 'http' }>;

export function scratchLacksAttributes({ isHostRoot }: Identity): boolean {
  return !isHostRoot && isOldKernel(release(), '6.6');
}

export function needsDiskLayer(plan: Plan, identity: Identity): plan is RootPlan {
  return plan.kind !== 'http' && plan.isRoot === true && !persistsAll(plan.mounts) && scratchLacksAttributes(identity);
}

/** Never rejects. The layer counts against the workspace's quota if there is one, and else against scratch space. */
export async function runOnDiskLayer(
  image: RootImage,
  plan: RootPlan,
  run: (layer: string, plan: Plan) => Promise<Run>,
): Promise<Run> {
  let layer: ReturnType<RootImage['newLayer']>;
  try {
    layer = image.newLayer();
  } catch (error) {
    return runWithoutSandbox({ code: 'sandbox_unavailable', message: `the sandbox failed: ${messageOf(error)}` });
  }
  const ended = await run(layer.directory, { ...plan, quotaBytes: plan.quotaBytes ?? plan.limits.scratchBytes });
  // If this fails, the image cache tries again.
  await layer.discard().catch(() => {});
  // What was measured included the layer.
  return { ...ended, diskUsage: undefined };
}
