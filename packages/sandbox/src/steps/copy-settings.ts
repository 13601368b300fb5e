// The kernel copies and removes each of a template's mounts for every job, which a file in the template is spared.
import { constants } from 'node:fs';
import { contains, KIB, MIB } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import { listDirectory, tryLstat } from '../rootfs/host-files.ts';
import { showSteps } from './show.ts';

/** For one mount. More would take longer to copy than a template is likely to save. */
const MOST_ENTRIES = 8;
const MOST_FILE_BYTES = 128 * KIB;

/** Well within the size of a root, which is in launcher/isolation/rootfs.c. */
const MOST_BYTES = 4 * MIB;

const { S_IROTH, S_IXOTH } = constants;

export interface Copy {
  steps: Step[];
  /** The host's files, links and directories that the copy follows. */
  sources: string[];
  bytes: number;
}

/** Puts copies in place of the binds at these paths, where they are small and hold nothing that is hidden. */
export function copySettings(steps: Step[], paths: string[]): Copy {
  const hidden = steps.flatMap((step) => (step[0] === 'hide' ? [step[1]] : []));
  const whole: Copy = { steps: [], sources: [], bytes: 0 };
  for (const step of steps) {
    const mayCopy = step[0] === 'bind' && paths.includes(step[1]) && !hidden.some((path) => contains(step[1], path));
    const copy: Copy = { steps: [], sources: [], bytes: whole.bytes };
    if (mayCopy && addTo(copy, step[1], step[2]) && copy.bytes <= MOST_BYTES) {
      whole.steps.push(...copy.steps);
      whole.sources.push(...copy.sources);
      whole.bytes = copy.bytes;
    } else whole.steps.push(step);
  }
  return whole;
}

/** False for what a copy would not stand in for: anything that not everyone may read, and a program, which is known by its inode. */
function addTo(copy: Copy, path: string, source: string): boolean {
  const entry = tryLstat(source);
  if (!entry || copy.sources.push(source) > MOST_ENTRIES) return false;
  const [mode, bytes] = [Number(entry.mode), Number(entry.size)];
  if (entry.isSymbolicLink()) {
    copy.steps.push(...showSteps(path, source, false));
    return true;
  }
  if (!(mode & S_IROTH)) return false;
  if (entry.isDirectory()) {
    copy.steps.push(['directory', path]);
    const addEntry = (name: string): boolean => addTo(copy, `${path}/${name}`, `${source}/${name}`);
    return (mode & S_IXOTH) !== 0 && listDirectory(source).every(addEntry);
  }
  copy.steps.push(['copy', path, source]);
  copy.bytes += bytes;
  return entry.isFile() && !(mode & 0o111) && bytes <= MOST_FILE_BYTES;
}
