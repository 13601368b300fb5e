import type { Step } from '../launcher/wire.ts';
import { tryLstat, tryReadlink } from '../rootfs/host-files.ts';

/** A link is copied and not followed: inside the sandbox it can lead only to what is mounted there. */
export function showSteps(path: string, source: string | undefined, writable: boolean): Step[] {
  if (source === undefined || !tryLstat(source)) return [];
  const destination = tryReadlink(source);
  return [destination === undefined ? ['bind', path, source, writable ? 'rw' : 'r'] : ['link', path, destination]];
}
