// Wraps the whole test run, and fails it if a process, cgroup, mount or temporary file is left afterwards.
import assert from 'node:assert/strict';
import { chmodSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { environmentOf, eventually, hostProcesses, isLauncher, jobCgroups, mountPoints } from './host-traces.ts';

export default function watchForLeftovers() {
  const temporary = mkdtempSync(join(tmpdir(), 'ef-'));
  chmodSync(temporary, 0o1777);
  for (const name of Object.keys(process.env).filter((key) => key.startsWith('EXECFLEET_'))) delete process.env[name];
  // No test talks to a server that these vouch for, and reading them slows the start of every Node process.
  delete process.env.NODE_EXTRA_CA_CERTS;
  process.env.TMPDIR = temporary;
  const before = new Set(leftovers(temporary));

  return async () => {
    try {
      await eventually(
        () =>
          assert.deepEqual(
            leftovers(temporary).filter((each) => !before.has(each)),
            [],
          ),
        10_000,
      );
    } catch (error) {
      // vitest prints an error from here, but does not count it.
      process.exitCode = 1;
      throw error;
    } finally {
      rmSync(temporary, { recursive: true, force: true });
    }
  };
}

/** A fleet that the developer is running beside the tests is not counted: its worker is alive, and not ours. */
export function leftovers(temporary: string): string[] {
  const all = hostProcesses();
  const byPid = new Map(all.map((each) => [each.pid, each]));
  const isOurs = (pid: number) => pid !== process.pid && environmentOf(pid).includes(`TMPDIR=${temporary}`);
  const hasOwner = (pid: number): boolean => {
    const parent = byPid.get(byPid.get(pid)?.parent ?? 0);
    return parent !== undefined && parent.pid !== 1 && (/^(node|MainThread)/.test(parent.name) || hasOwner(parent.pid));
  };
  const strays = all.filter(
    (each) => isOurs(each.pid) || ((isLauncher(each) || each.name === 'redis-server') && !hasOwner(each.pid)),
  );
  return [
    ...strays.map(({ pid, name }) => `process ${pid} ${name}`),
    ...jobCgroups().flatMap(({ path, owner }) => (byPid.has(owner) ? [] : [`cgroup ${path}`])),
    ...mountPoints().map((path) => `mount ${path}`),
    ...readdirSync(temporary).map((name) => `file ${name}`),
  ];
}
