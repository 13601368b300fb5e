// A template is one of the policy's images, or a snapshot.
import {
  DEFAULT_TEMPLATES,
  isSnapshotCalled,
  type SandboxSnapshot,
  type Settings,
  sandboxSnapshotsIn,
} from '@execfleet/dialects/e2b';
import { requireCapability } from '@execfleet/policy';
import { ExecfleetError, quote } from '@execfleet/protocol';
import type { GatewayContext } from '../../context.ts';
import type { Jobs } from './jobs.ts';

export type Template = Pick<Settings, 'image' | 'isRoot'> & { snapshot?: string };

/** Oldest first. */
export async function snapshotsOf({ gateway, caller, subject }: Jobs): Promise<SandboxSnapshot[]> {
  requireCapability(caller.claims, 'FilesystemRead', 'listing snapshots');
  return sandboxSnapshotsIn(await gateway.store.snapshots(subject));
}

export function isImageName({ policy }: GatewayContext, name: string): boolean {
  return DEFAULT_TEMPLATES.includes(name) || policy?.images.has(name) === true;
}

/** The worker checks the image and the user again, by its own copy of the policy. */
export async function templateNamed(jobs: Jobs, name: string): Promise<Template> {
  const { policy } = jobs.gateway;
  const inImage = (image: string | undefined): Template => ({
    image,
    isRoot: image !== undefined && policy?.images.get(image)?.root === true,
  });
  if (isImageName(jobs.gateway, name)) return inImage(policy?.images.has(name) ? name : policy?.defaultImage);
  const snapshot = (await snapshotsOf(jobs)).findLast((each) => isSnapshotCalled(each, name));
  if (snapshot) return { ...inImage(snapshot.image), snapshot: snapshot.ref };
  if (!policy) return inImage(name);
  const message = `the template ${quote(name)} is no snapshot, and none of the policy's images; the operator can add an image of that name`;
  throw new ExecfleetError('not_found', message);
}
