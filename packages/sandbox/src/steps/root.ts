import { hasWorkspace, type Mount, type SandboxPlan, TMP, WORKSPACE } from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import { hasChanges } from '../rootfs/changes.ts';
import type { HostMap } from '../rootfs/host-map.ts';
import { generatedCpuLists } from './generated-files.ts';
import { hideSteps, pinsFor } from './hide-paths.ts';
import type { Identity } from './process.ts';
import { showSteps } from './show.ts';
import { scratchOptions, systemSteps, varTmpSteps } from './system.ts';

const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty'];

const DEVICE_LINKS = {
  fd: '/proc/self/fd',
  stdin: '/proc/self/fd/0',
  stdout: '/proc/self/fd/1',
  stderr: '/proc/self/fd/2',
  ptmx: 'pts/ptmx',
};

// These describe the host's kernel, and any user can read them.
const MASKED_IN_PROC = ['acpi', 'asound', 'bus', 'cmdline', 'interrupts', 'irq', 'kallsyms', 'kcore', 'keys', 'scsi'];

/** The part of a job's root that can be shared with the next job's, which is built first. */
export function commonRootSteps(plan: SandboxPlan, map: HostMap, identity: Identity): Step[] {
  return [
    ...systemSteps(plan, map, identity),
    ...[WORKSPACE, '/proc', '/dev/pts'].map((path): Step => ['directory', path]),
    ...generatedCpuLists(plan.limits),
    ...DEVICES.map((name): Step => ['bind', `/dev/${name}`, `/dev/${name}`, 'device']),
    ...Object.entries(DEVICE_LINKS).map(([name, destination]): Step => ['link', `/dev/${name}`, destination]),
  ];
}

/** The kernel's own file systems, which are new for each job, and the same whatever the job is. */
export function kernelMountSteps({ isSession }: SandboxPlan): Step[] {
  return [
    ['mount', '/dev/pts', 'devpts', 'newinstance,ptmxmode=0666,mode=0600,max=64'],
    // A session's jobs must see each other's processes, which they may not be able to trace. Init is covered instead.
    ['proc', isSession ? '' : 'ptraceable'],
    ...[...MASKED_IN_PROC, ...(isSession ? ['1'] : [])].map((name): Step => ['mask', `/proc/${name}`]),
    ['seal', '/proc/sys'],
  ];
}

/** The part of a job's root that depends on the job, in the order that it must be built. */
export function ownRootSteps(plan: SandboxPlan, map: HostMap, identity: Identity): Step[] {
  const { mounts: granted, limits, quotaBytes, isRoot, stdinFile, allFiles, home } = plan;
  const mounts = [...granted, ...pinsFor(granted, map)].sort((one, other) => one.path.length - other.path.length);
  const changes = hasChanges(map) ? map.changes : undefined;
  // The other users of a root job need temporary files too.
  const modeOf = (path: string): number => (path === '/dev/shm' || (path === TMP && isRoot) ? 0o1777 : 0o755);
  const scratch = (path: string): Step[] => [
    [
      'mount',
      path,
      'tmpfs',
      `mode=${modeOf(path).toString(8)},uid=${identity.id},gid=${identity.id},${scratchOptions(limits)}`,
    ],
    ['scratch', path],
  ];
  function mountSteps(mount: Mount): Step[] {
    const { kind, path, area, writable } = mount;
    if (kind === 'system') return [];
    if (kind === 'scratch' && !writable) return [['directory', path]];
    if (kind === 'scratch') {
      const layered = layerSteps(plan, path, map, identity);
      return layered.length > 0 && map.temporaryLayer ? layered : [...scratch(path), ...layered];
    }
    if (kind !== 'workspace' || path !== area) return showSteps(path, map.sourceOf(mount), writable);
    // The directory is not checked first. If it has gone, the bind must fail, or the job would see an empty workspace.
    const bind: Step = ['bind', path, map.sourceOf(mount) ?? '', writable ? 'rw' : 'r'];
    return changes && writable ? [bind, ['own', path, modeOf(path), identity.id]] : [bind];
  }
  return [
    ...(allFiles ? [['all-files'] satisfies Step] : []),
    ...(stdinFile ? [['stdin-file', stdinFile] satisfies Step] : []),
    ...scratch('/dev/shm'),
    // The alias comes before any mount below /tmp, which root's leave to remove files in /var must not reach.
    ...mounts.flatMap((mount) => [...mountSteps(mount), ...(mount.path === TMP ? varTmpSteps(plan) : [])]),
    ...hideSteps(mounts, map),
    ...(home ? [['alias', home, WORKSPACE] satisfies Step] : []),
    ...(quotaBytes === undefined ? [] : quotaSteps(mounts, [changes, map.temporaryLayer], quotaBytes)),
  ];
}

/** Only root can let a job rename a directory that a layer holds. Elsewhere that fails with EXDEV, and `mv` copies. */
function layerSteps({ layers }: SandboxPlan, path: string, map: HostMap, { id, isHostRoot }: Identity): Step[] {
  if (!layers || path !== WORKSPACE) return [];
  return [
    ...layers.map((layer): Step => ['layer', layer]),
    [
      'layered',
      path,
      map.temporaryLayer ?? '',
      `index=off,metacopy=off,${isHostRoot ? 'redirect_dir=on' : 'userxattr'}`,
    ],
    ['own', path, 0o755, id],
  ];
}

function quotaSteps(mounts: Mount[], onHost: (string | undefined)[], bytes: number): Step[] {
  return [
    ...(hasWorkspace(mounts) ? [['quota', WORKSPACE, bytes] satisfies Step] : []),
    ...onHost.flatMap((path): Step[] => (path ? [['quota-on-host', path, bytes]] : [])),
  ];
}
