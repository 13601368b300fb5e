// What execfleet can leave on a host, read from the kernel's own lists.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';

function orNothing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export interface HostProcess {
  pid: number;
  parent: number;
  name: string;
}

/** Live ones only: a zombie is its parent's to clear. */
export function hostProcesses(): HostProcess[] {
  return readdirSync('/proc').flatMap((entry) => {
    const stat = /^\d+$/.test(entry) ? orNothing(() => readFileSync(`/proc/${entry}/stat`, 'utf8')) : undefined;
    const [, name, state, parent] = /^\d+ \((.*)\) (\S) (\d+)/s.exec(stat ?? '') ?? [];
    return name === undefined || state === 'Z' ? [] : [{ pid: Number(entry), parent: Number(parent), name }];
  });
}

export function descendantsOf(pid: number, all = hostProcesses()): HostProcess[] {
  return all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, all)]);
}

export function isLauncher({ name }: HostProcess): boolean {
  return name.startsWith('execfleet-launc');
}

export function stillAlive(processes: HostProcess[]): HostProcess[] {
  return hostProcesses().filter(({ pid, name }) => processes.some((other) => other.pid === pid && other.name === name));
}

export function environmentOf(pid: number): string[] {
  return orNothing(() => readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0')) ?? [];
}

export function namespaceOf(pid: number | 'self', kind: string): string {
  return readlinkSync(`/proc/${pid}/ns/${kind}`);
}

/** Jobs' cgroups, each with the worker process that made it. */
export function jobCgroups(directory = '/sys/fs/cgroup'): { path: string; owner: number }[] {
  const entries = orNothing(() => readdirSync(directory, { withFileTypes: true })) ?? [];
  return entries
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => {
      const owner = /^execfleet-(?:test-)?(\d+)-/.exec(name)?.[1];
      const path = `${directory}/${name}`;
      return [...(owner ? [{ path, owner: Number(owner) }] : []), ...jobCgroups(path)];
    });
}

export function cgroupsOf(pid: number): string[] {
  return jobCgroups().flatMap(({ path, owner }) => (owner === pid ? [path] : []));
}

export function cgroupsHolding(pid: number | undefined): string[] {
  const memberships = readFileSync(`/proc/${pid}/cgroup`, 'utf8');
  const name = /execfleet-\d+-\w+$/m.exec(memberships)?.[0];
  return jobCgroups().flatMap(({ path }) => (basename(path) === name ? [path] : []));
}

export function mountPoints(): string[] {
  return readFileSync('/proc/self/mountinfo', 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' ')[4] ?? '');
}

/** For states of the host that no event announces. */
export async function eventually<Value>(check: () => Value | Promise<Value>, timeoutMs = 30_000): Promise<Value> {
  for (const deadline = Date.now() + timeoutMs; ; await new Promise((wake) => setTimeout(wake, 20))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}
