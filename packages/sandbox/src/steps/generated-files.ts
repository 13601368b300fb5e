// The files in /etc and /sys that describe the sandbox, in place of those that describe the host.
import { availableParallelism } from 'node:os';
import { HOSTNAME, type Limits, threadsFor } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { Step } from '../launcher/wire.ts';
import { readWords } from '../rootfs/host-files.ts';

const CPUS = '/sys/devices/system/cpu';

/** By their names in /etc. The machine id is the same everywhere, so it tells a job nothing. */
export const HOST_IDENTITY = {
  hostname: `${HOSTNAME}\n`,
  hosts: `127.0.0.1 localhost\n::1 localhost\n127.0.1.1 ${HOSTNAME}\n`,
  'machine-id': `${Buffer.from('execfleetsandbox').toString('hex')}\n`,
  'resolv.conf': '',
};

export function jobAccount(id: number): { passwd: string; group: string } {
  return { passwd: `job:x:${id}:${id}:job:/tmp:/bin/sh\n`, group: `job:x:${id}:\n` };
}

export function generatedEtc(id: number, hasNameServer: boolean): Step[] {
  const { passwd, group } = jobAccount(id);
  const files = {
    ...HOST_IDENTITY,
    passwd: `root:x:0:0::/:/bin/false\n${passwd}nobody:x:65534:65534::/:/bin/false\n`,
    group: `root:x:0:\n${group}nogroup:x:65534:\n`,
    'nsswitch.conf': `passwd: files\ngroup: files\nhosts: files${hasNameServer ? ' dns' : ''}\n`,
  };
  return [
    ...Object.entries(files).map(([name, content]): Step => ['file', `/etc/${name}`, content]),
    ['link', '/etc/mtab', '/proc/self/mounts'],
    ['link', '/etc/localtime', '/usr/share/zoneinfo/Etc/UTC'],
  ];
}

/** Asking reads cgroup files, and the answer seldom changes. */
export const hostCpus = ttlCache(() => availableParallelism()).bind(null, '');

const hostCpuList = ttlCache((name) => readWords(`${CPUS}/${name}`)[0]);

/**
 * glibc counts the processors in `online`, and so do Python's and C++'s thread pools, which no variable reaches. The
 * job is not pinned to those, so the other lists stay true for programs that keep something for each processor.
 */
export function generatedCpuLists({ cpus }: Limits): Step[] {
  const threads = threadsFor(cpus, hostCpus());
  const online = threads === 1 ? '0' : `0-${threads - 1}`;
  const lists = ['possible', 'present', 'kernel_max'].map((name) => [name, hostCpuList(name)]);
  return [...lists, ['online', online]].flatMap(([name, list]): Step[] =>
    list ? [['file', `${CPUS}/${name}`, `${list}\n`]] : [],
  );
}
