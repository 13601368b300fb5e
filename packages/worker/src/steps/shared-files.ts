// The files that a job's steps share: a directory on the worker's disk, or the job's workspace.
import { chownSync, mkdirSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { type Mount, type SandboxPlan, type StepsPlan, WORKSPACE } from '@execfleet/protocol';
import type { Defer } from '@execfleet/runtime';
import { type DiskLayer, type DiskUsage, removeTree, type Sandbox } from '@execfleet/sandbox';
import { holdsLayers } from '../blobs/worker-blobs.ts';

/** Whether a command's changes to the shared files last. */
export type Access = 'write' | 'discard';

export interface Placed<Plan> {
  sandbox: Sandbox;
  plan: Plan;
  /** Once the command's own layers are known. */
  withLayers(layers?: string[]): Pick<SandboxPlan, 'layers'>;
}

export class SharedFiles {
  /** What they take, if that is known. */
  usage: DiskUsage | undefined;
  readonly #directory: string;
  readonly #sandbox: Sandbox;
  readonly #quotaBytes: number;

  constructor(directory: string, sandbox: Sandbox, plan: StepsPlan) {
    this.#directory = directory;
    this.#sandbox = sandbox;
    const asked = [plan, ...plan.steps.map(({ program }) => program)].map(({ limits }) => limits.scratchBytes);
    this.#quotaBytes = plan.quotaBytes ?? Math.max(...asked);
  }

  /** Puts the shared files in a plan's empty /workspace: as they are, or under a layer that takes the changes. */
  place<Plan extends SandboxPlan>(plan: Plan, access: Access): Placed<Plan> {
    const [directory, sandbox] = [this.#directory, this.#sandbox];
    if (access === 'discard' && plan.mounts.some((mount) => isShared(mount) && mount.writable))
      return { sandbox, plan, withLayers: (layers = []) => ({ layers: [...layers, directory] }) };
    const mounts = plan.mounts.map((mount): Mount => (isShared(mount) ? { ...mount, kind: 'workspace' } : mount));
    const quotaBytes = access === 'write' && mounts.some(isShared) ? this.#quotaBytes : undefined;
    return apart(sandbox.inWorkspace(directory), { ...plan, mounts, quotaBytes });
  }
}

/** For a plan that has no layers but its own. */
export function apart<Plan>(sandbox: Sandbox, plan: Plan): Placed<Plan> {
  return { sandbox, plan, withLayers: (layers) => ({ layers }) };
}

/** It has a directory for each part of /workspace that the token grants, as a plain job's would. */
export function newSharedDirectory(
  parent: string,
  { mounts }: StepsPlan,
  { isolation }: Sandbox,
  defer: Defer,
): string {
  const directory = mkdtempSync(join(parent, 'shared-'));
  defer(() => removeTree(directory));
  for (const path of [WORKSPACE, ...mounts.filter(isShared).map((mount) => mount.path)]) {
    const granted = join(directory, 'files', path.slice(WORKSPACE.length));
    mkdirSync(granted, { recursive: true, mode: 0o755 });
    if (process.geteuid?.() === 0) chownSync(granted, isolation.uid, isolation.uid);
  }
  return join(directory, 'files');
}

/** For the kernels on which a step's changes cannot be kept in memory. */
export function layerMaker(parent: string | undefined): (() => DiskLayer) | undefined {
  if (parent === undefined || !holdsLayers(parent)) return undefined;
  return () => {
    const directory = mkdtempSync(join(parent, 'layer-'));
    return { directory, discard: () => removeTree(directory) };
  };
}

function isShared({ area }: Mount): boolean {
  return area === WORKSPACE;
}
