// The variables that a command starts with. Nothing is inherited from the worker.
import { posix } from 'node:path';
import {
  FIXED_PATH,
  type HostFacts,
  innermost,
  type Job,
  type Limits,
  type Mount,
  TMP,
  threadsFor,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';

const LOCALE = 'C.UTF-8';

const MINIMAL_ENV = {
  PATH: FIXED_PATH.join(':'),
  LANG: LOCALE,
  LC_ALL: LOCALE,
  TERM: 'dumb',
  SHELL: '/bin/sh',
};

/** For an image that sets none, as in Docker. */
const IMAGE_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

const ACCOUNTS = { job: { HOME: TMP, USER: 'job' }, root: { HOME: '/root', USER: 'root' } };

/** Without these, a library would start a thread for each of the host's cores. OpenBLAS, MKL and nproc read the first. */
const THREAD_VARIABLES = [
  'OMP_NUM_THREADS',
  'GOMAXPROCS',
  'PYTHON_CPU_COUNT',
  'NUMBA_NUM_THREADS',
  'RAYON_NUM_THREADS',
];

/** The policy's mounts that the job sees, in whole or in part. An image has a /usr of its own. */
function toolchainsIn(mounts: Mount[], policy: Policy, { image }: HostFacts): Policy['mounts'] {
  return [
    ...policy.mounts.filter(({ path }) => mounts.some(({ kind, area }) => kind === 'host' && area === path)),
    ...(image ? [] : policy.systemToolchains.filter(({ path }) => innermost(mounts, path))),
  ];
}

export type ShellSettings = Pick<Policy, 'shell'> & Partial<Pick<Policy, 'images' | 'defaultImage'>>;

export function shellFor({ image }: Job, { shell, images, defaultImage }: ShellSettings): string {
  return images?.get(image ?? defaultImage ?? '')?.shell ?? shell;
}

function pathOf(mounts: Mount[], policy: Policy, host: HostFacts): string[] {
  const { image } = host;
  const bins = toolchainsIn(mounts, policy, host).flatMap(({ path, bin = [] }) =>
    bin.map((each) => posix.resolve(path, each)),
  );
  const system = image ? (image.env.PATH ?? IMAGE_PATH).split(':') : FIXED_PATH;
  return [...bins.filter((bin) => ['host', 'system'].includes(innermost(mounts, bin)?.kind ?? '')), ...system];
}

/** Where a bare program name is looked up: the job's first PATH, less the places where a job could put a program. */
export function searchPathOf(mounts: Mount[], policy: Policy, host: HostFacts): string[] {
  return pathOf(mounts, policy, host).filter((directory) => {
    const mount = innermost(mounts, posix.normalize(directory));
    // Another token may be granted more than this one.
    const isWritable = mount?.writable || innermost(policy.mounts, posix.normalize(directory))?.mode === 'rw';
    return directory.startsWith('/') && !isWritable && mount?.kind !== 'workspace';
  });
}

/** `network` has the variables that lead to the proxy and the Docker socket. */
export function environmentOf(
  job: Job,
  policy: Policy,
  { host, mounts, limits }: { host: HostFacts; mounts: Mount[]; limits: Limits },
  network: Record<string, string>,
): Record<string, string> {
  const account = { ...ACCOUNTS[job.user ?? 'job'], ...(job.pty && { TERM: 'xterm-256color' }) };
  if (job.minimalEnv) return { ...MINIMAL_ENV, ...account, ...network, ...job.env };
  const env: Record<string, string> = { ...MINIMAL_ENV, SHELL: shellFor(job, policy) };
  const threads = String(threadsFor(limits.cpus, host.cpus));
  for (const name of THREAD_VARIABLES) env[name] = threads;

  const chosen: Record<string, string> = Object.assign(
    // An image's own HOME is that of a user whom the job is not.
    { ...host.image?.env, ...account, PATH: pathOf(mounts, policy, host).join(':') },
    ...toolchainsIn(mounts, policy, host).map((mount) => mount.env),
    network,
    job.env,
  );
  // LC_ALL would override any other choice of locale.
  if (Object.keys(chosen).some((name) => /^(LANG|LC_[A-Z]+)$/.test(name))) delete env.LC_ALL;
  return { ...env, ...chosen };
}
