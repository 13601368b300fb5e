// Keeps the fleet's own files from jobs, when a mount happens to hold them.
import { posix } from 'node:path';
import { contains, innermost, type Mount } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import type { HiddenEntry, HostMap } from '../rootfs/host-map.ts';

export function hideSteps(mounts: Mount[], map: HostMap): Step[] {
  return hiddenWithin(mounts, map).map(hideStep);
}

/** For a bind that is no mount of the plan's: an operator may keep a secret beside the host's certificates. */
export function withoutHidden(step: Step, map: HostMap): Step[] {
  if (step[0] !== 'bind') return [step];
  const [, path, source] = step;
  return map.isHidden(source) ? [] : [step, ...hiddenUnder(path, source, map).map(hideStep)];
}

function hideStep({ path, parent }: HiddenEntry): Step {
  return ['hide', posix.dirname(path), posix.basename(path), parent.dev, parent.ino];
}

/**
 * A job that renamed a directory above a hidden one would leave it in view for the next job, and could
 * put its own keys in the old place. A mount point cannot be renamed, so each such directory becomes one.
 */
export function pinsFor(mounts: Mount[], map: HostMap): Mount[] {
  const pins = new Map<string, Mount>();
  for (const { path: hidden } of hiddenWithin(mounts, map)) {
    for (let path = posix.dirname(hidden); path !== '/'; path = posix.dirname(path)) {
      const holder = innermost(mounts, path);
      if (holder?.kind === 'host' && holder.writable && holder.path !== path) pins.set(path, { ...holder, path });
    }
  }
  return [...pins.values()];
}

/** By the paths that the job would see them at. */
function hiddenWithin(mounts: Mount[], map: HostMap): HiddenEntry[] {
  return mounts.flatMap((mount) => {
    const source = map.sourceOf(mount);
    if (source === undefined) return [];
    return hiddenUnder(mount.path, source, map).filter(({ path }) => innermost(mounts, path) === mount);
  });
}

function hiddenUnder(shownAt: string, source: string, { hidden }: HostMap): HiddenEntry[] {
  return hidden
    .filter(({ path }) => contains(source, path))
    .map(({ path, parent }) => ({ path: shownAt + path.slice(source.length), parent }));
}
