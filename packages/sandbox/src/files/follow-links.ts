import { isUtf8 } from 'node:buffer';
import { contains, ExecfleetError, quote, WORKSPACE } from '@execfleet/protocol';
import { type FileTransfer, hasErrno } from './file-transfer.ts';

/** As many as the kernel follows. */
const MAX_LINKS = 40;

/** Where a path leads once its links are followed. Its end need not exist. Throws if it leaves /workspace. */
export async function followLinks(transfer: FileTransfer, path: string, doing: 'read' | 'write'): Promise<string> {
  const refuse = (problem: string): ExecfleetError => {
    const code = doing === 'read' ? 'unreadable' : 'unwritable';
    return new ExecfleetError(code, `cannot ${doing} ${quote(path)}: ${problem}`, { path, errno: 'ELOOP' });
  };
  const leadsOut = (): ExecfleetError => refuse('a link leads out of the workspace, and such links are not followed');
  const [reached, ahead] = [[] as string[], path.split('/')];
  let links = 0;
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === '..' && reached.pop() === undefined) throw leadsOut();
    if (/^\.{0,2}$/.test(name)) continue;
    const raw = await transfer
      .readLink([...reached, name].join('/'))
      .catch((error: unknown) => (hasErrno(error, 'EINVAL', 'ENOENT') ? undefined : Promise.reject(error)));
    if (!raw) {
      reached.push(name);
      continue;
    }
    if (++links > MAX_LINKS) throw refuse('its links go round in a loop');
    if (!isUtf8(raw)) throw refuse("a link's target is not UTF-8");
    const target = raw.toString();
    if (target.startsWith('/') && !contains(WORKSPACE, target)) throw leadsOut();
    if (target.startsWith('/')) reached.length = 0;
    ahead.unshift(...target.slice(target.startsWith('/') ? WORKSPACE.length : 0).split('/'));
  }
  return reached.join('/') || '.';
}
