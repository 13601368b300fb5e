// Splits a sandbox into a base, which a launcher can build before the job arrives, and the steps that are the job's own.
import type { SandboxPlan } from '@execfleet/protocol';
import { encodeSteps, type Step } from '../launcher/wire.ts';
import { hasChanges, prepareChanges } from '../rootfs/changes.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { type Identity, identitySteps, idRangeSteps, processSteps } from '../steps/process.ts';
import { commonRootSteps, kernelMountSteps, ownRootSteps } from '../steps/root.ts';
import { canHaveTemplate, mountPointsFor, type Templates } from '../steps/template.ts';

/** Encoded steps, without those for the cgroup, which is the slot's. */
export interface Base {
  root: string;
  /** Begins by ending the template, if `root` is one. */
  rest: string;
  /** A launcher keeps the user namespace of its first sandbox. */
  mapsSubordinateIds: boolean;
}

export interface SandboxSteps {
  base: Base;
  own(controllers: readonly string[]): Step[];
}

export function isSameBase(one: Base | undefined, other: Base): boolean {
  return one?.root === other.root && one.rest === other.rest;
}

/** Also makes the directories on the host that the steps need. */
export function sandboxSteps(plan: SandboxPlan, map: HostMap, identity: Identity, templates: Templates): SandboxSteps {
  prepareChanges(map, plan);
  const range = plan.isRoot || plan.allFiles || hasChanges(map) ? idRangeSteps(identity) : [];
  const template = canHaveTemplate(plan, map) ? templates.for(plan, map, identity) : undefined;
  const mounts = ownRootSteps(plan, map, identity);
  return {
    base: {
      root: template
        ? template.encoded + encodeSteps(mountPointsFor(mounts))
        : encodeSteps(commonRootSteps(plan, map, identity)),
      rest: encodeSteps([
        ...(template ? [['end-template', template.hostVersion] satisfies Step] : []),
        ...identitySteps(identity),
        ...range,
        ...kernelMountSteps(plan),
      ]),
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
