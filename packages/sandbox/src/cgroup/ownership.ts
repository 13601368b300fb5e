// A job's cgroup is named after the worker that made it, so that a later worker can tell which have been abandoned.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { errnoOf } from '@execfleet/protocol';
import { linkAt, namesIn, wordsIn } from '../host-files.ts';
import type { CgroupHome } from './home.ts';
import { removeCgroup } from './remove.ts';

// A pid is used again, and means something in one PID namespace only.
const NAME = /^execfleet-(?<pid>\d+)-(?<startTime>\d+)_(?<namespace>\d+)_[\da-f]+$/;

export function newCgroupName(): string {
  return `execfleet-${process.pid}-${startTimeOf('self')}_${ownPidNamespace()}_${randomBytes(4).toString('hex')}`;
}

/** Removes the cgroups of workers that have died, with whatever is still in them. */
export async function sweepAbandoned(home: CgroupHome): Promise<void> {
  const abandoned = home.directories('').flatMap((parent) =>
    namesIn(parent)
      .filter(isAbandoned)
      .map((name) => parent + name),
  );
  for (const pid of abandoned.flatMap((directory) => wordsIn(`${directory}/cgroup.procs`).map(Number))) {
    try {
      // 0 stands for a process in another PID namespace, but to kill(2) it means this process's own group.
      if (pid > 0) process.kill(pid, 'SIGKILL');
    } catch {
      // It has died meanwhile, or is another user's.
    }
  }
  await Promise.all(abandoned.map(removeCgroup));
}

function isAbandoned(name: string): boolean {
  const { pid = '', startTime, namespace } = NAME.exec(name)?.groups ?? {};
  if (namespace !== ownPidNamespace()) return false;
  try {
    return startTimeOf(pid) !== startTime;
  } catch {
    // /proc may hide another user's live process.
    return !exists(Number(pid));
  }
}

/** Undefined for a zombie. */
function startTimeOf(pid: string): string | undefined {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const afterName = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return afterName[0] === 'Z' ? undefined : afterName[19];
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) !== 'ESRCH';
  }
}

function ownPidNamespace(): string {
  return /\d+/.exec(linkAt('/proc/self/ns/pid') ?? '')?.[0] ?? '0';
}
