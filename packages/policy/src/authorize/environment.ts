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
  HOME: TMP,
  LANG: LOCALE,
  LC_ALL: LOCALE,
  USER: 'job',
  TERM: 'dumb',
  SHELL: '/bin/sh',
};

/** Without these, a library would start a thread for each of the host's cores. OpenBLAS, MKL and nproc read the first. */
const THREAD_VARIABLES = [
  'OMP_NUM_THREADS',
  'GOMAXPROCS',
  'PYTHON_CPU_COUNT',
  'NUMBA_NUM_THREADS',
  'RAYON_NUM_THREADS',
];

/** The policy's mounts that the job sees, in whole or in part. */
function toolchainsIn(mounts: Mount[], policy: Policy): Policy['mounts'] {
  return policy.mounts.filter(({ path }) => mounts.some(({ kind, area }) => kind === 'host' && area === path));
}

/** Where a bare program name is looked up. */
export function searchPathOf(mounts: Mount[], policy: Policy): string[] {
  const bins = toolchainsIn(mounts, policy).flatMap(({ path, bin = [] }) =>
    bin.map((each) => posix.resolve(path, each)),
  );
  return [...bins.filter((bin) => innermost(mounts, bin)?.kind === 'host'), ...FIXED_PATH];
}

/** `network` has the variables that lead to the proxy and the Docker socket. */
export function environmentOf(
  job: Job,
  policy: Policy,
  { host, mounts, limits }: { host: HostFacts; mounts: Mount[]; limits: Limits },
  network: Record<string, string>,
): Record<string, string> {
  if (job.minimalEnv) return { ...MINIMAL_ENV, ...network, ...job.env };
  const env: Record<string, string> = { ...MINIMAL_ENV, SHELL: policy.shell };
  const threads = String(threadsFor(limits.cpus, host.cpus));
  for (const name of THREAD_VARIABLES) env[name] = threads;

  const chosen: Record<string, string> = Object.assign(
    { PATH: searchPathOf(mounts, policy).join(':') },
    ...toolchainsIn(mounts, policy).map((mount) => mount.env),
    network,
    job.env,
  );
  // LC_ALL would override any other choice of locale.
  if (Object.keys(chosen).some((name) => /^(LANG|LC_[A-Z]+)$/.test(name))) delete env.LC_ALL;
  return { ...env, ...chosen };
}
