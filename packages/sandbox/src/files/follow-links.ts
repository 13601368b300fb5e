import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { contains, ExecfleetError, quote, WORKSPACE } from '@execfleet/protocol';
import { type FileTransfer, hasErrno } from './file-transfer.ts';

/** As many as the kernel follows. */
const MAX_LINKS = 40;

/**
 * Where a path leads once its links are followed. Its end need not exist. Throws if it leaves /workspace, unless the
 * transfer reaches anywhere.
 */
export async function followLinks(transfer: FileTransfer, path: string, doing: 'read' | 'write'): Promise<string> {
  const refuse = (problem: string): ExecfleetError => {
    const code = doing === 'read' ? 'unreadable' : 'unwritable';
    return new ExecfleetError(code, `cannot ${doing} ${quote(path)}: ${problem}`, { path, errno: 'ELOOP' });
  };
  function checkInReach(absolute: string): void {
    if (!transfer.reachesAnywhere && !contains(WORKSPACE, absolute))
      throw refuse('a link leads out of the workspace, and such links are not followed');
    // Their files have no size, and would seem empty.
    if (['/proc', '/sys'].some((own) => contains(own, absolute))) throw refuse("it is the kernel's; use a command");
  }
  const asWritten = (absolute: string): string =>
    contains(WORKSPACE, absolute) ? absolute.slice(WORKSPACE.length + 1) || '.' : absolute;

  const ahead = path.split('/');
  let [reached, links] = [path.startsWith('/') ? '/' : WORKSPACE, 0];
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === '' || name === '.') continue;
    const next = posix.join(reached, name);
    checkInReach(next);
    const raw =
      name === '..' || next === WORKSPACE
        ? undefined
        : await transfer
            .readLink(asWritten(next))
            .catch((error: unknown) => (hasErrno(error, 'EINVAL', 'ENOENT') ? undefined : Promise.reject(error)));
    if (!raw) {
      reached = next;
      continue;
    }
    if (++links > MAX_LINKS) throw refuse('its links go round in a loop');
    if (!isUtf8(raw)) throw refuse("a link's target is not UTF-8");
    const target = raw.toString();
    if (target.startsWith('/')) reached = '/';
    ahead.unshift(...target.split('/'));
  }
  checkInReach(reached);
  return asWritten(reached);
}

/** The same for a session, but a link at the end of the path is not followed. */
export async function followParents(transfer: FileTransfer, path: string, doing: 'read' | 'write'): Promise<string> {
  return posix.join(await followLinks(transfer, posix.dirname(path), doing), posix.basename(path));
}
