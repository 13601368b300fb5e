import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { ExecfleetError, isExecfleetError, messageOf } from '@execfleet/protocol';
import { type Defer, replaceFile, tryLock } from '@execfleet/runtime';
import type { WorkerConfig } from '../config.ts';

/** A place for workspaces, which one worker uses at a time. Its id outlasts that worker. */
export interface WorkspaceNode {
  id: string;
  directory: string;
}

/** Without --data-dir, a worker takes the first node that is free, so that after a restart it finds its workspaces. */
export function claimNode({ dataDirectory, nodesDirectory }: WorkerConfig, defer: Defer): WorkspaceNode {
  try {
    for (let number = 1; ; number++) {
      const directory = dataDirectory ?? join(nodesDirectory, String(number));
      mkdirSync(join(directory, 'workspaces'), { recursive: true, mode: 0o700 });
      const unlock = tryLock(join(directory, 'lock'));
      if (unlock) {
        defer(unlock);
        // A job's files may be set-uid, or open to everyone.
        chmodSync(join(directory, 'workspaces'), 0o700);
        mkdirSync(join(directory, 'empty'), { recursive: true });
        chmodSync(join(directory, 'empty'), 0o755);
        return { id: idIn(directory), directory: realpathSync(directory) };
      }
      if (dataDirectory === undefined) continue;
      throw new ExecfleetError('unavailable', `another worker is using ${directory}; give each its own --data-dir`);
    }
  } catch (error) {
    if (isExecfleetError(error)) throw error;
    throw new ExecfleetError(
      'invalid_args',
      `cannot keep workspaces in ${dataDirectory ?? nodesDirectory}: ${messageOf(error)}; choose another --data-dir, or set workspaces.max_per_subject to 0 in the policy`,
    );
  }
}

/** For a worker that keeps no workspaces and no blobs. Without a directory it runs all but the jobs that have steps. */
export function claimNodeIfAble(config: WorkerConfig, defer: Defer): WorkspaceNode | undefined {
  try {
    return claimNode(config, defer);
  } catch (error) {
    config.log.warn(`this worker takes no jobs that have steps: ${messageOf(error)}`);
    return undefined;
  }
}

function idIn(directory: string): string {
  const file = join(directory, 'node-id');
  if (!existsSync(file)) replaceFile(file, `${randomUUID()}\n`);
  const id = readFileSync(file, 'utf8').trim();
  if (/^[\w-]{1,64}$/.test(id)) return id;
  throw new Error(`${file} must hold 1 to 64 letters, digits, "_" or "-"`);
}
