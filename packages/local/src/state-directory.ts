import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { ExecfleetError, errnoOf, sha256 } from '@execfleet/protocol';
import { type Defer, replaceFile } from '@execfleet/runtime';
import { envFileIn, formatEnvFile, readEnvFile, WRITTEN_BY } from '@execfleet/sdk/settings';

const SOCKET_NAME = 'redis.sock';
const MAX_SOCKET_PATH_BYTES = 107;

/** Makes or takes over the directory that holds a fleet's keys, policy and data. A temporary one if none is given. */
export async function claimStateDirectory(given: string | undefined, defer: Defer): Promise<string> {
  if (given === undefined) return temporaryDirectory(tmpdir(), defer);
  const dir = resolve(given);
  if (statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new ExecfleetError('invalid_args', `${dir} is not a directory`);
  }
  if (mkdirSync(dir, { recursive: true, mode: 0o700 })) writeFileSync(join(dir, '.gitignore'), '*\n');
  if (statSync(dir).mode & 0o002) {
    throw new ExecfleetError(
      'invalid_args',
      `anyone can write to ${dir}, so it cannot hold keys; choose another directory`,
    );
  }
  await lock(dir, defer);
  removeStaleEnvFile(envFileIn(dir));
  return dir;
}

export function socketPathFor(dir: string, defer: Defer): string {
  const beside = join(dir, SOCKET_NAME);
  return Buffer.byteLength(beside) <= MAX_SOCKET_PATH_BYTES
    ? beside
    : join(temporaryDirectory('/tmp', defer), SOCKET_NAME);
}

/** Writes the file atomically, because other processes take its presence to mean that the fleet is ready. */
export function publishEnvFile(dir: string, values: Record<string, string>, defer: Defer): void {
  const file = envFileIn(dir);
  replaceFile(file, formatEnvFile({ ...values, [WRITTEN_BY]: 'local-fleet' }), 0o600);
  defer(() => rmSync(file, { force: true }));
}

function temporaryDirectory(parent: string, defer: Defer): string {
  const dir = mkdtempSync(resolve(parent, 'execfleet-'));
  defer(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

// An abstract socket is a lock that the kernel releases however its holder ends.
async function lock(dir: string, defer: Defer): Promise<void> {
  const server = createServer((socket) => socket.destroy()).unref();
  try {
    await once(server.listen(`\0execfleet-${sha256(realpathSync(dir))}`), 'listening');
  } catch (error) {
    if (errnoOf(error) !== 'EADDRINUSE') throw error;
    throw new ExecfleetError(
      'unavailable',
      `a fleet is already running in ${dir}; use that one, or choose another directory`,
      { field: 'dir' },
    );
  }
  defer(() => once(server.close(), 'close'));
}

function removeStaleEnvFile(file: string): void {
  if (!existsSync(file)) return;
  if (!readEnvFile(file).has(WRITTEN_BY)) {
    throw new ExecfleetError(
      'invalid_args',
      `${file} was not written by a local fleet, which would replace it; choose another directory`,
    );
  }
  rmSync(file);
}
