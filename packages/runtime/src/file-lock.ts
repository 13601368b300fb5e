import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { ExecfleetError, messageOf } from '@execfleet/protocol';

/**
 * Takes an flock on a file. Returns a function that releases it, or undefined if another process holds it. The lock
 * works across containers and ends with this process. Node has no flock call, so a child takes the lock on a descriptor
 * that this process keeps open.
 */
export function tryLock(file: string, flags: 'a' | 'r' = 'a', { isShared = false } = {}): (() => void) | undefined {
  const fd = openSync(file, flags, 0o600);
  const { status, error, stderr } = spawnSync('flock', ['-n', isShared ? '-s' : '-x', '3'], {
    stdio: ['ignore', 'ignore', 'pipe', fd],
  });
  if (status === 0) return () => closeSync(fd);
  closeSync(fd);
  if (status === 1 && stderr.length === 0) return undefined;
  throw new ExecfleetError(
    'unavailable',
    `cannot lock ${file} with flock, from util-linux: ${messageOf(error ?? stderr).trim()}`,
  );
}
