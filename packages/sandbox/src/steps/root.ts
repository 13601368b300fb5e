import { posix } from 'node:path';
import { contains, KIB, type Mount, type SandboxPlan, TMP, WORKSPACE } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { Step } from '../launcher/wire.ts';
import { tryLstat, tryReadlink, tryRealpath } from '../rootfs/host-files.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { builtInSystemPaths } from '../rootfs/system-paths.ts';
import { generatedCpuLists, generatedEtc } from './generated-files.ts';
import { hideSteps, pinsFor } from './hide-paths.ts';

const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty'];

const DEVICE_LINKS = {
  fd: '/proc/self/fd',
  stdin: '/proc/self/fd/0',
  stdout: '/proc/self/fd/1',
  stderr: '/proc/self/fd/2',
  ptmx: 'pts/ptmx',
};

const VAR_TMP: Step = ['link', '/var/tmp', TMP];

// These describe the host's kernel, and any user can read them.
const MASKED_IN_PROC = ['acpi', 'asound', 'bus', 'cmdline', 'interrupts', 'irq', 'kallsyms', 'kcore', 'keys', 'scsi'];

/** The read-only part of a job's root, which is built first. */
export function commonRootSteps({ mounts, limits }: SandboxPlan, map: HostMap, id: number): Step[] {
  return [
    ...[...map.links].map(([path, destination]): Step => ['link', path, destination]),
    ['directory', WORKSPACE],
    ...systemFileSteps(mounts, map, id),
    ...generatedCpuLists(limits),
    ...DEVICES.map((name): Step => ['bind', `/dev/${name}`, `/dev/${name}`, 'device']),
    ...Object.entries(DEVICE_LINKS).map(([name, destination]): Step => ['link', `/dev/${name}`, destination]),
    ...mounts.flatMap((mount) => (mount.kind === 'system' ? showSteps(mount.path, map.sourceOf(mount), false) : [])),
  ];
}

/** The part of a job's root that no two jobs share, in the order that it must be built. */
export function ownRootSteps({ mounts: granted, limits, quotaBytes }: SandboxPlan, map: HostMap, id: number): Step[] {
  const mounts = [...granted, ...pinsFor(granted, map)].sort((one, other) => one.path.length - other.path.length);
  const scratch = (path: string, mode: string): Step[] => {
    const inodes = Math.ceil(limits.scratchBytes / KIB) + 64;
    const options = `mode=${mode},uid=${id},gid=${id},size=${limits.scratchBytes},nr_inodes=${inodes}`;
    return [
      ['mount', path, 'tmpfs', options],
      ['scratch', path],
    ];
  };
  function mountSteps(mount: Mount): Step[] {
    const { kind, path, writable } = mount;
    if (kind === 'system') return [];
    if (kind === 'scratch') return writable ? scratch(path, '755') : [['directory', path]];
    // The directory is not checked first. If it has gone, the bind must fail, or the job would see an empty workspace.
    if (kind === 'workspace' && path === WORKSPACE)
      return [['bind', path, map.sourceOf(mount) ?? '', writable ? 'rw' : 'r']];
    return showSteps(path, map.sourceOf(mount), writable);
  }
  return [
    ...scratch('/dev/shm', '1777'),
    ['mount', '/dev/pts', 'devpts', 'newinstance,ptmxmode=0666,mode=0600,max=64'],
    ['mount', '/proc', 'proc', 'hidepid=ptraceable'],
    ...MASKED_IN_PROC.map((name): Step => ['mask', `/proc/${name}`]),
    ['seal', '/proc/sys'],
    ...mounts.flatMap(mountSteps),
    ...hideSteps(mounts, map),
    ...(quotaBytes === undefined ? [] : [['quota', WORKSPACE, quotaBytes] satisfies Step]),
  ];
}

/** What the host's programs need outside /usr. A path that the policy names takes the place of a built-in one. */
function systemFileSteps(mounts: Mount[], { systemPaths }: HostMap, id: number): Step[] {
  const builtIn = [...generatedEtc(id), ...builtInSystemPaths('').flatMap(systemPathSteps), VAR_TMP];
  const named = [...systemPaths, ...mounts.filter(({ path }) => contains('/var', path))];
  return [
    ...builtIn.filter(([op, own]) =>
      named.every(({ path }) => !contains(path, String(own)) && !(op === 'link' && contains(String(own), path))),
    ),
    ...systemPaths.map(({ path, source }): Step => ['bind', path, source, 'r']),
  ];
}

const systemPathSteps = ttlCache((path) => {
  const parent = tryRealpath(posix.dirname(path));
  return showSteps(path, parent && posix.join(parent, posix.basename(path)), false);
});

// A link is copied and not followed: inside the sandbox it can lead only to what is mounted there.
function showSteps(path: string, source: string | undefined, writable: boolean): Step[] {
  if (source === undefined || !tryLstat(source)) return [];
  const destination = tryReadlink(source);
  return [destination === undefined ? ['bind', path, source, writable ? 'rw' : 'r'] : ['link', path, destination]];
}
