// The kernel copies and removes each of a template's mounts for every job. A file in the template itself costs a job nothing.
import { KIB } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import { tryLstat } from '../rootfs/host-files.ts';

const MOST_BYTES = 128 * KIB;

const [OTHERS_READ, ANYONE_EXECUTE] = [0o004n, 0o111n];

/** Puts a copy in place of each bind of a small file at one of these paths. */
export function copySettings(steps: Step[], paths: string[]): Step[] {
  return steps.map((step) =>
    step[0] === 'bind' && paths.includes(step[1]) && canBeCopied(step[2]) ? ['copy', step[1], step[2]] : step,
  );
}

/** A copy has another owner, and another inode, by which a program is known. */
function canBeCopied(source: string): boolean {
  const file = tryLstat(source);
  return (
    file?.isFile() === true && file.size <= MOST_BYTES && (file.mode & (OTHERS_READ | ANYONE_EXECUTE)) === OTHERS_READ
  );
}
