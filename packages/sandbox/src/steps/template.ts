// The read-only part of a job's root, which the launcher keeps for all jobs whose steps for it are the same.
import { posix } from 'node:path';
import { contains, type SandboxPlan } from '@execfleet/protocol';
import { encodeSteps, type Step } from '../launcher/wire.ts';
import { tryLstat } from '../rootfs/host-files.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { builtInSystemPaths, systemPathDirectories } from '../rootfs/system-paths.ts';
import { watchDirectories } from '../rootfs/watch-directories.ts';
import { copySettings } from './copy-settings.ts';
import { hostCpus } from './generated-files.ts';
import type { Identity } from './process.ts';
import { commonRootSteps } from './root.ts';
import { hasNameServer, needsOverlay } from './system.ts';

const MAX_KNOWN = 256;

export interface Template {
  encoded: string;
  /** Differs once the host has changed a file that the steps copy, or replaced one that they mount. */
  hostVersion: string;
  /** Taken for each job. A cover would come off a template when the host replaced the file beneath it. */
  hideSteps: Step[];
  mayBeOutOfDate(): boolean;
}

/** The copies of a template share its files, and a session would keep them for hours. */
export function canHaveTemplate(plan: SandboxPlan, map: HostMap): boolean {
  return !plan.isRoot && !plan.isSession && !plan.dockerSocket && !needsOverlay(plan, map);
}

export function isSameTemplate(one: Template | undefined, other: Template | undefined): boolean {
  return one?.encoded === other?.encoded && one?.hostVersion === other?.hostVersion;
}

/** The templates of one policy, on the host's /usr or on one image. */
export class Templates {
  readonly #known = new Map<string, Template>();

  for(plan: SandboxPlan, map: HostMap, identity: Identity): Template {
    const key = JSON.stringify([plan.mounts, Math.ceil(plan.limits.cpus), hostCpus(), hasNameServer(plan)]);
    const known = this.#known.get(key);
    if (known && !known.mayBeOutOfDate()) return known;
    if (this.#known.size >= MAX_KNOWN) this.#known.clear();
    const template = templateFor(plan, map, identity);
    this.#known.set(key, template);
    return template;
  }
}

function templateFor(plan: SandboxPlan, map: HostMap, identity: Identity): Template {
  const steps = copySettings(commonRootSteps(plan, map, identity), map.rootfs ? [] : builtInSystemPaths(''));
  const copied = steps.flatMap((step) => (step[0] === 'copy' ? [step[2]] : []));
  const sources = steps.flatMap((step) => (step[0] === 'bind' ? [step[2]] : []));
  // One that is missing now has no step yet.
  const granted = plan.mounts.flatMap(({ kind, path }) => (kind === 'system' ? [(map.rootfs ?? '') + path] : []));
  const directories = [...[...sources, ...granted].map(posix.dirname), ...(map.rootfs ? [] : systemPathDirectories())];
  return {
    encoded: encodeSteps(steps.filter(([op]) => op !== 'hide')),
    hostVersion: [
      ...sources.map(tryLstat).map((source) => `${source?.dev}:${source?.ino}:${source?.birthtimeNs}`),
      ...copied.map(tryLstat).map((source) => `${source?.ino}:${source?.ctimeNs}:${source?.size}`),
    ].join(),
    hideSteps: steps.filter(([op]) => op === 'hide'),
    mayBeOutOfDate: watchDirectories([...new Set(directories), ...copied]),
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
