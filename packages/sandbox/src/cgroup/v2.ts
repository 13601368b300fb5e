import { existsSync, mkdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { errnoOf, type Limits } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import { readWords } from '../rootfs/host-files.ts';
import { cpuMeterV2, memoryMetersV2, processMeters, throttleMeterV2 } from './meters.ts';
import { CGROUP_VIEW, type CgroupParent, CONTROLLERS, type Controller, CPU_PERIOD_US, NO_CGROUP } from './parent.ts';

/**
 * The child cgroup that takes the parent's processes, since a v2 cgroup that limits its children may hold no process.
 */
const LEAF = 'execfleet-main';
const MOVE_ROUNDS = 10;

/** True if `own` offers every controller and can be taken over without moving any other process. */
export function isExclusive(own: string): boolean {
  const cgroupParent = parentOf(own);
  const alone =
    isRoot(cgroupParent) || readWords(`${cgroupParent}/cgroup.procs`).every((pid) => pid === String(process.pid));
  return alone && controllersIn(`${cgroupParent}/cgroup.controllers`).length === CONTROLLERS.length;
}

/** Makes `own` a parent for jobs' cgroups, first moving its processes down into a leaf. */
export function claimV2Parent(own: string): CgroupParent {
  const cgroupParent = parentOf(own);
  const controllers = controllersIn(`${cgroupParent}/cgroup.controllers`);
  if (controllers.length === 0) return NO_CGROUP;
  const leaf = `${cgroupParent}/${LEAF}`;
  try {
    mkdirSync(leaf, { recursive: true });
    if (!isRoot(cgroupParent)) moveProcesses(cgroupParent, leaf);
    writeFileSync(`${cgroupParent}/cgroup.subtree_control`, controllers.map((name) => `+${name}`).join(' '));
  } catch {
    return NO_CGROUP;
  }
  // New in Linux 5.19.
  const hasPeak = existsSync(`${leaf}/memory.peak`);
  if (isRoot(cgroupParent) && readWords(`${leaf}/cgroup.procs`).length === 0) rmdirSync(leaf);
  return {
    version: 'v2',
    controllers,
    templateSteps: [],
    directories: (name) => [`${cgroupParent}/${name}`],
    baseSteps: (name) => baseSteps(`${cgroupParent}/${name}`, controllers, hasPeak),
    limitSteps: (name, limits, isSession = false) =>
      limitSteps(`${cgroupParent}/${name}`, controllers, limits, isSession),
  };
}

function baseSteps(group: string, controllers: Controller[], hasPeak: boolean): Step[] {
  const byController: Record<Controller, Step[]> = {
    memory: [['set-if-present', `${group}/memory.swap.max`, 0], ...memoryMetersV2(group, hasPeak)],
    cpu: [throttleMeterV2(group)],
    pids: processMeters(group),
  };
  return [
    ['cgroup', group, `${group}/cgroup.procs`],
    // Moving a process there waits for a lock on the whole system, which takes some 15 ms on a quiet host.
    ['fork-into', group],
    ['bind', CGROUP_VIEW, group, 'r'],
    cpuMeterV2(group),
    ...controllers.flatMap((controller) => byController[controller]),
  ];
}

function limitSteps(group: string, controllers: Controller[], limits: Limits, isSession: boolean): Step[] {
  const byController: Record<Controller, Step[]> = {
    memory: [
      ['set', `${group}/memory.max`, limits.memoryBytes],
      ['set', `${group}/memory.oom.group`, isSession ? 0 : 1],
    ],
    cpu: [['set', `${group}/cpu.max`, `${Math.round(limits.cpus * CPU_PERIOD_US)} ${CPU_PERIOD_US}`]],
    pids: [['set', `${group}/pids.max`, limits.processes]],
  };
  return controllers.flatMap((controller) => byController[controller]);
}

// Repeats, since a process may fork while the others are being moved.
function moveProcesses(cgroupParent: string, leaf: string): void {
  for (let round = 0; round < MOVE_ROUNDS; round++) {
    for (const pid of readWords(`${cgroupParent}/cgroup.procs`)) {
      try {
        writeFileSync(`${leaf}/cgroup.procs`, pid);
      } catch (error) {
        if (errnoOf(error) !== 'ESRCH') throw error;
      }
    }
  }
}

function parentOf(own: string): string {
  return posix.basename(own) === LEAF ? posix.dirname(own) : own;
}

// Only the hierarchy's real root may both hold processes and limit its children, and only it lacks cgroup.type.
function isRoot(directory: string): boolean {
  return !existsSync(`${directory}/cgroup.type`);
}

function controllersIn(file: string): Controller[] {
  const listed = readWords(file);
  return CONTROLLERS.filter((controller) => listed.includes(controller));
}
