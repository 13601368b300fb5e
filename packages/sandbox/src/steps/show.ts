import type { Step } from '../launcher/wire.ts';
import { tryLstat, tryReadlink } from '../rootfs/host-files.ts';

/** A link is copied and not followed: inside the sandbox it can lead only to what is mounted there. */
export function showSteps(path: string, source: string | undefined, writable: boolean): Step[] {
  const entry = source === undefined ? undefined : tryLstat(source);
  if (source === undefined || !entry) return [];
  const destination = entry.isSymbolicLink() ? tryReadlink(source) : undefined;
  return [destination === undefined ? ['bind', path, source, writable ? 'rw' : 'r'] : ['link', path, destination]];
}
