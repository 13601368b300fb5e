// The read-only part of a job's root, which the launcher keeps for all jobs whose steps for it are the same.
import { contains, type SandboxPlan } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import { encodeSteps, type Step } from '../launcher/wire.ts';
import { tryLstat } from '../rootfs/host-files.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import type { Identity } from './process.ts';
import { commonRootSteps } from './root.ts';
import { needsOverlay } from './system.ts';

export interface Template {
  encoded: string;
  /** Differs once the host has replaced a file that the steps mount, since a mount goes on showing the old one. */
  hostVersion: string;
  /** Taken for each job. A cover would come off a template when the host replaced the file beneath it. */
  hideSteps: Step[];
}

/** The copies of a template share its files, and a session would keep them for hours. */
export function canHaveTemplate(plan: SandboxPlan, map: HostMap): boolean {
  return !plan.isRoot && !plan.isSession && !plan.dockerSocket && !needsOverlay(plan, map);
}

/** The templates of one policy, on the host's /usr or on one image. */
export class Templates {
  readonly #recent = ttlCache(() => new Map<string, Template>());

  for(plan: SandboxPlan, map: HostMap, identity: Identity): Template {
    const recent = this.#recent('');
    const key = JSON.stringify([plan.mounts, Math.ceil(plan.limits.cpus)]);
    const template = recent.get(key) ?? templateOf(commonRootSteps(plan, map, identity));
    recent.set(key, template);
    return template;
  }
}

function templateOf(steps: Step[]): Template {
  const sources = steps.flatMap((step) => (step[0] === 'bind' ? [tryLstat(step[2])] : []));
  return {
    encoded: encodeSteps(steps.filter(([op]) => op !== 'hide')),
    hostVersion: sources.map((source) => `${source?.dev}:${source?.ino}`).join(),
    hideSteps: steps.filter(([op]) => op === 'hide'),
  };
}

/** A copy of a template is read-only, so whatever these steps would create in it has to be there already. */
export function mountPointsFor(steps: Step[]): Step[] {
  const mounted: string[] = [];
  const points: Step[] = [];
  for (const step of steps) {
    const point = mountPointFor(step);
    if (!point || mounted.some((path) => contains(path, point[1]))) continue;
    points.push(point);
    if (step[0] !== 'directory' && step[0] !== 'link') mounted.push(point[1]);
  }
  return points;
}

type MountPoint = Extract<Step, [op: 'directory' | 'file-mount-point' | 'link', ...rest: unknown[]]>;

function mountPointFor(step: Step): MountPoint | undefined {
  switch (step[0]) {
    case 'link':
      return step;
    case 'bind':
      return [tryLstat(step[2])?.isDirectory() === false ? 'file-mount-point' : 'directory', step[1]];
    case 'directory':
    case 'mount':
    case 'layered':
    case 'alias':
      return ['directory', step[1]];
    default:
      return undefined;
  }
}
