import { accessSync, constants, existsSync } from 'node:fs';
import { posix } from 'node:path';
import type { Step } from '../launcher/wire.ts';
import { readWords } from '../rootfs/host-files.ts';
import { cpuMeterV1, memoryMetersV1, processMeters, throttleMeterV1 } from './meters.ts';
import { CGROUP_VIEW, type CgroupParent, CONTROLLERS, type Controller, CPU_PERIOD_US, NO_CGROUP } from './parent.ts';

/** Jobs' cgroups go beneath the worker's own, in each hierarchy that it may write to. */
export function v1Parent(own: ReadonlyMap<string, string>): CgroupParent {
  const [memory, cpu, cpuacct, pids] = ['memory', 'cpu', 'cpuacct', 'pids'].map((name) => ifWritable(own.get(name)));
  const usable = { memory, cpu: cpuacct && cpu, pids };
  const controllers = CONTROLLERS.filter((controller) => usable[controller]);
  if (controllers.length === 0) return NO_CGROUP;

  // Two controllers can share a hierarchy, as cpu and cpuacct usually do.
  const parents = [...new Set([memory, usable.cpu, usable.cpu && cpuacct, pids])].filter(
    (parent) => parent !== undefined,
  );
  const directories = (name: string): string[] => parents.map((parent) => `${parent}/${name}`);
  // The JVM ignores all of v1 unless it finds a cpuset mount too. One file is enough, and shows no other cgroup.
  const cpuset = `${own.get('cpuset')}/cpuset.cpus`;
  const cpusetSteps: Step[] = existsSync(cpuset) ? [['bind', `${CGROUP_VIEW}/cpuset/cpuset.cpus`, cpuset, 'r']] : [];
  const ownCpus = cpu ? cpusAllowed(cpu) : Infinity;

  return {
    version: 'v1',
    controllers,
    directories,
    templateSteps: cpusetSteps,
    baseSteps: (name) => [
      // A lone thread moves through `tasks` without the system-wide lock that `cgroup.procs` takes.
      ...directories(name).map((directory): Step => ['cgroup', directory, `${directory}/tasks`]),
      ...Object.entries({ ...usable, cpuacct: usable.cpu && cpuacct }).flatMap(([controller, parent]): Step[] =>
        parent ? [['bind', `${CGROUP_VIEW}/${controller}`, `${parent}/${name}`, 'r']] : [],
      ),
      ...(memory ? memorySteps(`${memory}/${name}`) : []),
      ...(usable.cpu ? [cpuMeterV1(`${cpuacct}/${name}`), throttleMeterV1(`${cpu}/${name}`)] : []),
      ...(pids ? processMeters(`${pids}/${name}`) : []),
    ],
    limitSteps(name, { memoryBytes, cpus, processes }) {
      const quotaUs = Math.floor(Math.min(cpus, ownCpus) * CPU_PERIOD_US + 1e-6);
      const byController: Record<Controller, Step[]> = {
        memory: [
          ['set', `${memory}/${name}/memory.limit_in_bytes`, memoryBytes],
          ['set-if-present', `${memory}/${name}/memory.memsw.limit_in_bytes`, memoryBytes],
        ],
        cpu: [['set', `${cpu}/${name}/cpu.cfs_quota_us`, quotaUs]],
        pids: [['set', `${pids}/${name}/pids.max`, processes]],
      };
      return controllers.flatMap((controller) => byController[controller]);
    },
  };
}

function memorySteps(group: string): Step[] {
  return [
    ['set', `${group}/memory.swappiness`, 0],
    // The setting is inherited from the parent. With the OOM killer disabled, a job at its limit would hang.
    ['set', `${group}/memory.oom_control`, 0],
    ...memoryMetersV1(group),
  ];
}

// v1 refuses a quota above an ancestor's, where v2 lets the lower one win.
function cpusAllowed(directory: string): number {
  const [quota] = readWords(`${directory}/cpu.cfs_quota_us`).map(Number);
  const [period] = readWords(`${directory}/cpu.cfs_period_us`).map(Number);
  if (!quota || !period) return Infinity;
  return quota > 0 ? quota / period : cpusAllowed(posix.dirname(directory));
}

function ifWritable(directory: string | undefined): string | undefined {
  try {
    if (directory) accessSync(directory, constants.W_OK);
    return directory;
  } catch {
    return undefined;
  }
}
