// Splits a sandbox into a base, which a launcher can build before the job arrives, and the steps that are the job's own.
import type { SandboxPlan } from '@execfleet/protocol';
import { encodeSteps, type Step } from '../launcher/wire.ts';
import { hasChanges, prepareChanges } from '../rootfs/changes.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { type Identity, identitySteps, idRangeSteps, processSteps } from '../steps/process.ts';
import { commonRootSteps, kernelMountSteps, ownRootSteps } from '../steps/root.ts';
import { canHaveTemplate, isSameTemplate, mountPointsFor, type Template, type Templates } from '../steps/template.ts';
import { type TrustSteps, trustStepsFor } from '../steps/trust.ts';

/** Encoded steps, without those for the cgroup, which is the slot's. */
export interface Base {
  template: Template | undefined;
  /** What the job adds to the template, or else the whole root. */
  root: string;
  trust: TrustSteps | undefined;
  rest: string;
  /** A launcher keeps the user namespace of its first sandbox. */
  mapsSubordinateIds: boolean;
}

export interface SandboxSteps {
  base: Base;
  own(controllers: readonly string[]): Step[];
}

export function isSameBase(one: Base | undefined, other: Base): boolean {
  const hasSameSteps = one?.root === other.root && one.trust === other.trust && one.rest === other.rest;
  return hasSameSteps && isSameTemplate(one.template, other.template);
}

/** Also makes the directories on the host that the steps need. */
export function sandboxSteps(plan: SandboxPlan, map: HostMap, identity: Identity, templates: Templates): SandboxSteps {
  prepareChanges(map, plan);
  const range = plan.isRoot || plan.allFiles || hasChanges(map) ? idRangeSteps(identity) : [];
  const template = canHaveTemplate(plan, map) ? templates.for(plan, map, identity) : undefined;
  const mounts = ownRootSteps(plan, map, identity);
  return {
    base: {
      template,
      root: encodeSteps(template ? mountPointsFor(mounts) : commonRootSteps(plan, map, identity)),
      trust: trustStepsFor(plan),
      rest: encodeSteps([...identitySteps(identity), ...range, ...kernelMountSteps(plan)]),
      mapsSubordinateIds: range.some(([op]) => op === 'map-range'),
    },
    own: (controllers) => [
      ...(plan.isRoot || plan.isSession ? [] : [['subject', plan.subject] satisfies Step]),
      ...(template?.hideSteps ?? []),
      ...mounts,
      ...processSteps(plan, identity, controllers),
    ],
  };
}
