// The steps that show a job its programs and their settings: the host's, or those of an image.
import { posix } from 'node:path';
import {
  contains,
  KIB,
  type Limits,
  persistsAll,
  portsByName,
  quote,
  type SandboxPlan,
  TMP,
} from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { Step } from '../launcher/wire.ts';
import { lastingLayer } from '../rootfs/changes.ts';
import { listDirectory, tryLstat, tryRealpath } from '../rootfs/host-files.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { builtInSystemPaths } from '../rootfs/system-paths.ts';
import { generatedEtc } from './generated-files.ts';
import { withoutHidden } from './hide-paths.ts';
import type { Identity } from './process.ts';
import { showSteps } from './show.ts';

const VAR_TMP = '/var/tmp';

const MOST_ENTRIES_BESIDE_A_MOUNT = 1000;

/** Whether the job changes its image, or sees what earlier jobs have changed. */
export function needsOverlay(plan: SandboxPlan, map: HostMap): boolean {
  return map.rootfs !== undefined && (plan.isRoot === true || layerOf(plan, map) !== undefined);
}

export function hasNameServer({ egress }: SandboxPlan): boolean {
  return egress !== undefined && portsByName(egress).length > 0;
}

function layerOf({ mounts, image, isRoot }: SandboxPlan, map: HostMap): string | undefined {
  if (image && persistsAll(mounts)) return lastingLayer(map, image);
  return isRoot ? map.temporaryLayer : undefined;
}

export function systemSteps(plan: SandboxPlan, map: HostMap, identity: Identity): Step[] {
  const { mounts, dockerSocket } = plan;
  const { rootfs } = map;
  if (rootfs && needsOverlay(plan, map)) return overlaySteps(plan, rootfs, layerOf(plan, map), identity);

  const links = [...map.links].map(([path, destination]): Step => ['link', path, destination]);
  const granted = mounts.filter(({ kind }) => kind === 'system');
  if (!rootfs) {
    const shown = granted.flatMap((mount) => showSteps(mount.path, map.sourceOf(mount), false));
    return [...links, ...hostFileSteps(plan, map, identity.id), ...shown];
  }
  const mountPoints = mounts.filter(({ kind }) => kind !== 'system').map(({ path }) => path);
  if (plan.home) mountPoints.push(plan.home);
  const shown = [
    { path: '/etc', source: `${rootfs}/etc` },
    ...granted.map((mount) => ({ path: mount.path, source: map.sourceOf(mount) })),
  ];
  return [
    ...links,
    ...shown.flatMap(({ path, source }) =>
      !source || (dockerSocket && path === '/run') ? [] : imageSteps(path, source, mountPoints),
    ),
  ];
}

/** In an image, /var/tmp stays a directory, so that the policy can mount something in it. */
export function varTmpSteps({ mounts, image }: SandboxPlan): Step[] {
  const isTaken = mounts.some(
    ({ kind, path }) => kind !== 'system' && (contains(path, VAR_TMP) || contains(VAR_TMP, path)),
  );
  const isShown = mounts.some(({ path }) => path === '/var');
  return image && isShown && !isTaken ? [['alias', VAR_TMP, TMP]] : [];
}

export function scratchOptions({ scratchBytes }: Limits): string {
  return `size=${scratchBytes},nr_inodes=${Math.ceil(scratchBytes / KIB) + 64}`;
}

/** What the host's programs need outside /usr. A path that the policy names takes the place of a built-in one. */
function hostFileSteps(plan: SandboxPlan, map: HostMap, id: number): Step[] {
  const { mounts } = plan;
  const { systemPaths } = map;
  const builtIn = [
    ...generatedEtc(id, hasNameServer(plan)),
    ...builtInSystemPaths('').flatMap(systemPathSteps),
    ['link', VAR_TMP, TMP] satisfies Step,
  ];
  const named = [...systemPaths, ...mounts.filter(({ path }) => contains('/var', path))];
  return [
    ...builtIn
      .filter(([op, own]) =>
        named.every(({ path }) => !contains(path, String(own)) && !(op === 'link' && contains(String(own), path))),
      )
      .flatMap((step) => withoutHidden(step, map)),
    ...systemPaths.map(({ path, source }): Step => ['bind', path, source, 'r']),
  ];
}

const systemPathSteps = ttlCache((path) => {
  const parent = tryRealpath(posix.dirname(path));
  return showSteps(path, parent && posix.join(parent, posix.basename(path)), false);
});

/** Nothing can be added to a read-only directory, so one that lacks a mount point is put together from its entries. */
function imageSteps(path: string, source: string, mountPoints: string[]): Step[] {
  if (mountPoints.includes(path)) return [];
  const below = mountPoints.filter((point) => contains(path, point)).map((point) => source + point.slice(path.length));
  if (below.every((point) => tryRealpath(point) === point)) return showSteps(path, source, false);

  const names = tryLstat(source)?.isDirectory() ? listDirectory(source) : undefined;
  if (!names || names.length > MOST_ENTRIES_BESIDE_A_MOUNT)
    throw new Error(
      `nothing can be mounted in ${quote(path)}, which in the image is ${names ? 'too large' : 'no directory'}`,
    );
  return [
    ['directory', path],
    ...names.flatMap((name) => imageSteps(`${path}/${name}`, `${source}/${name}`, mountPoints)),
  ];
}

/** Without a layer on disk, the job's changes go to scratch space. */
function overlaySteps(
  plan: SandboxPlan,
  rootfs: string,
  layer: string | undefined,
  { id, isHostRoot }: Identity,
): Step[] {
  // With any of these features on, a file could be at one path in the layer and at another for the job.
  // A layer on disk is marked in the same way by every worker, so that its snapshot can be restored on any.
  const options = `index=off,metacopy=off,${isHostRoot && !layer ? 'redirect_dir=off' : 'userxattr'}`;
  const ownDirectories = ['/dev', '/sys', ...(plan.dockerSocket ? ['/run'] : [])];
  return [
    ['overlay', rootfs, layer ?? '', `mode=700,${scratchOptions(plan.limits)}`, options],
    ['own', '/', 0o755, id],
    ...(plan.isRoot ? [['writable-root'] satisfies Step] : []),
    ...(layer ? [] : [['scratch', '/'] satisfies Step]),
    ...ownDirectories.map((path): Step => ['mount', path, 'tmpfs', 'mode=755,size=64k,nr_inodes=256']),
  ];
}
