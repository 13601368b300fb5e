// E2B's two users, and their paths.
import { posix } from 'node:path';
import { contains, ExecfleetError, quote, WORKSPACE } from '@execfleet/protocol';

/** A second path for /workspace. */
export const HOME = '/home/user';

export type User = 'job' | 'root';

export function userNamed(name: string | undefined): User {
  if (name === 'root') return 'root';
  if (!name || name === 'user') return 'job';
  const message = `a sandbox has the users "user" and "root", and not ${quote(name)}; as root, switch to others with su`;
  throw new ExecfleetError('invalid_args', message);
}

/** A relative path, and one that starts with `~`, is below the user's home. */
export function absolutePath(path: string | undefined, user: User): string {
  return posix.resolve(user === 'root' ? '/root' : HOME, (path ?? '').replace(/^~(\/+|$)/, ''));
}

/** As a job names it. Only under this name does a file count toward the quota before it is written. */
export function jobPath(absolute: string): string {
  return contains(HOME, absolute) ? WORKSPACE + absolute.slice(HOME.length) : absolute;
}

export function fromJobPath(absolute: string): string {
  return contains(WORKSPACE, absolute) ? HOME + absolute.slice(WORKSPACE.length) : absolute;
}
