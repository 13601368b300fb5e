// Suggests how to fix a host that cannot sandbox, from the probe's error and from the kernel's settings.
import { existsSync } from 'node:fs';
import { release } from 'node:os';
import type { Isolation } from '@execfleet/protocol';
import { readWords } from '../rootfs/host-files.ts';

export const OLDEST_KERNEL = '5.12';

/** What a root worker needs and may well lack, with each one's bit. */
const CAPABILITY_BITS = { CAP_SYS_ADMIN: 21n, CAP_SYS_CHROOT: 18n };

export interface HostEnvironment {
  kernel: string;
  isRoot: boolean;
  missingCapabilities: string[];
  hasSeccompFilter: boolean;
  /** The AppArmor profile that confines this process, if one does. */
  profile: string | undefined;
  inContainer: boolean;
  hasCgroupV1: boolean;
  /** Undefined for one that this kernel lacks. */
  sysctl(name: string): string | undefined;
}

export function hostEnvironment(): HostEnvironment {
  const status = readWords('/proc/self/status');
  const field = (name: string): string => status[status.indexOf(`${name}:`) + 1] ?? '0';
  const [profile, mode] = readWords('/proc/self/attr/apparmor/current');
  return {
    kernel: release(),
    isRoot: process.geteuid?.() === 0,
    missingCapabilities: Object.entries(CAPABILITY_BITS)
      .filter(([, bit]) => ((BigInt(`0x${field('CapEff')}`) >> bit) & 1n) === 0n)
      .map(([name]) => name),
    hasSeccompFilter: field('Seccomp') === '2',
    profile: mode === '(enforce)' ? profile : undefined,
    inContainer: ['/.dockerenv', '/run/.containerenv'].some(existsSync) || 'KUBERNETES_SERVICE_HOST' in process.env,
    hasCgroupV1: existsSync('/sys/fs/cgroup/memory'),
    sysctl: (name) => readWords(`/proc/sys/${name.replaceAll('.', '/')}`)[0],
  };
}

export function isOldKernel(kernel: string, oldest = OLDEST_KERNEL): boolean {
  return kernel.localeCompare(oldest, 'en', { numeric: true }) < 0;
}

/** A remedy for each possible cause of the fault, the likeliest first. */
export function remediesFor(fault: string, host: HostEnvironment = hostEnvironment()): string[] {
  if (/start the launcher/.test(fault))
    return ['install execfleet again, or in a checkout build it with `npm run build`'];
  if (isOldKernel(host.kernel)) return [`upgrade Linux from ${host.kernel} to ${OLDEST_KERNEL} or newer`];
  if (/mount proc/.test(fault)) {
    return [
      'parts of /proc are masked, so no new one may be mounted: give docker `--security-opt systempaths=unconfined`, or podman ' +
        "`--security-opt 'unmask=/proc/*'`; in a systemd unit, turn off ProtectKernelTunables and ProtectKernelLogs",
    ];
  }
  if (host.isRoot && /(tmpfs on \S+|change to [ug]id \d+|to the job): Invalid argument/.test(fault)) {
    return [
      "the jobs' uid does not exist in this user namespace: give it 65,536 ids, or choose one that it has with --job-uid",
    ];
  }
  if (!/not permitted|not implemented|Permission denied|No space left/.test(fault)) return [];

  const asUser = (sysctl: string, value: string): boolean => !host.isRoot && host.sysctl(sysctl) === value;
  const obstacles: [applies: boolean, remedy: string][] = [
    [
      asUser('user.max_user_namespaces', '0') || /namespaces: No space left/.test(fault),
      'allow namespaces: `sudo sysctl user.max_user_namespaces=16384`, and keep that in /etc/sysctl.d',
    ],
    [
      asUser('kernel.unprivileged_userns_clone', '0'),
      'allow user namespaces: `sudo sysctl kernel.unprivileged_userns_clone=1`, and keep that in /etc/sysctl.d',
    ],
    [
      asUser('kernel.apparmor_restrict_unprivileged_userns', '1'),
      'AppArmor restricts user namespaces, as on Ubuntu 24.04: `execfleet doctor --apparmor | sudo tee /etc/apparmor.d/execfleet ' +
        '&& sudo apparmor_parser -r /etc/apparmor.d/execfleet`',
    ],
    [
      host.isRoot && host.missingCapabilities.length > 0,
      `root lacks ${host.missingCapabilities.join(' and ')} here: run the worker as an ordinary user, who needs no capability`,
    ],
    [
      host.hasSeccompFilter,
      'a seccomp filter may be refusing namespaces or mounts: give a container `--security-opt seccomp=unconfined`, or a pod ' +
        'seccompProfile Unconfined; in a systemd unit, add @mount and @sandbox to SystemCallFilter, and drop RestrictNamespaces',
    ],
    [
      host.profile !== undefined,
      `the AppArmor profile ${host.profile} may be refusing mounts: give a container \`--security-opt apparmor=unconfined\``,
    ],
  ];
  return obstacles.flatMap(([applies, remedy]) => (applies ? [remedy] : []));
}

export function cgroupRemedyFor(
  { backend }: Pick<Isolation, 'backend'>,
  { inContainer, hasCgroupV1 }: HostEnvironment = hostEnvironment(),
): string {
  if (backend === 'docker')
    return 'run the engine as root, or on cgroup v2 with cpu, memory and pids delegated to its user; turn off swap that it cannot limit';
  if (hasCgroupV1) {
    return 'on cgroup v1, run as root with /sys/fs/cgroup writable; or boot with systemd.unified_cgroup_hierarchy=1, and use a systemd unit with Delegate=yes';
  }
  return inContainer
    ? "give the worker its container's cgroup, by starting it through the image's `prepare-worker` as docker-compose.yml does; a systemd unit gets the same from Delegate=yes"
    : 'run as root, or in a delegated cgroup: a systemd unit with Delegate=yes, or a login session after ' +
        '`sudo systemctl edit user@.service` has added "Delegate=cpu memory pids" under [Service]';
}
