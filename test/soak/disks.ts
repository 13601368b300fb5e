// Small file systems in memory, which can be filled without harm to the host.
import { execFileSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, rmSync, statfsSync, writeSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { temporaryDirectory } from '../support/host/temporary.ts';

const REFILL_MS = 20;
const FILLING = Buffer.alloc(2 ** 20);

export function mountDisk(path = temporaryDirectory()) {
  mkdirSync(path, { recursive: true });
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=512m,mode=755', 'soak', path]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', path]));

  return {
    path,
    usedBytes() {
      const { blocks, bfree, bsize } = statfsSync(path);
      return (blocks - bfree) * bsize;
    },
    /** Takes all the room, and whatever is freed, until `meanwhile` is over. */
    async fillFor(meanwhile: () => Promise<unknown>) {
      const fd = openSync(`${path}/filling`, 'w');
      rmSync(`${path}/filling`);
      function fill() {
        try {
          for (;;) writeSync(fd, FILLING);
        } catch (error) {
          if (error.code !== 'ENOSPC') throw error;
        }
      }
      fill();
      const refilling = setInterval(fill, REFILL_MS);
      await meanwhile().finally(() => {
        clearInterval(refilling);
        closeSync(fd);
      });
    },
  };
}
