import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';

/**
 * Lets a test wait on a job's own events. `started` resolves when the job has run `hold`, and `ended`
 * when every process that descends from that point is dead. A job that runs `wait` goes on after `release()`.
 */
export function beacon(directory: string) {
  const [path, gate] = [fifoIn(directory), fifoIn(directory)];
  const reader = new Socket({ fd: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), writable: false }).unref();
  const event = (name: string) => new Promise<void>((resolve) => reader.once(name, () => resolve()));
  return {
    hold: `exec 7>'${path}'; echo >&7`,
    // The gate is opened before the signal, so a release always finds its reader.
    wait: `exec 8<>'${gate}' 7>'${path}'; echo >&7; read -r _ <&8`,
    started: event('data'),
    ended: event('close'),
    release() {
      const fd = openSync(gate, constants.O_WRONLY | constants.O_NONBLOCK);
      writeSync(fd, '\n');
      closeSync(fd);
    },
  };
}

function fifoIn(directory: string): string {
  const path = join(directory, `fifo-${randomUUID()}`);
  execFileSync('mkfifo', ['-m', '666', path]);
  return path;
}
