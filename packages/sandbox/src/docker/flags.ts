// The arguments of `docker run`. None holds anything of a job's command or environment, which go in on stdin.
import { bytesOf, HOSTNAME, type Limits, MIB, quote, type SandboxPlan } from '@execfleet/protocol';
import { CPU_PERIOD_US } from '../cgroup/parent.ts';

/** Where the launcher, and the sockets of a job's listeners, are mounted in the container. */
export const INSIDE = '/.execfleet';

/** Docker refuses a lower memory limit. */
const MIN_MEMORY_BYTES = 6 * MIB;

export interface ContainerSetup {
  isPodman: boolean;
  imageId: string;
  runtime: string | undefined;
  launcher: string;
  user: { uid: number; gid: number };
}

export function runFlags(setup: ContainerSetup, mode: '--contained' | '--inspect-image', more: string[]): string[] {
  const { isPodman, imageId, runtime, launcher, user } = setup;
  return [
    ...['--rm', '--interactive', '--pull=never', '--label=execfleet', '--no-healthcheck', '--init=false'],
    // The engine's log would keep a job's output on this host, with its secrets unmasked.
    '--log-driver=none',
    ...['--read-only', '--cap-drop=ALL', '--security-opt=no-new-privileges', `--user=${user.uid}:${user.gid}`],
    ...['--network=none', '--ipc=none', '--cgroupns=private', '--workdir=/'],
    ...[`--hostname=${HOSTNAME}`, `--add-host=${HOSTNAME}:127.0.1.1`],
    ...(isPodman ? ['--read-only-tmpfs=false', '--http-proxy=false', '--detach-keys='] : []),
    ...(isPodman && process.geteuid?.() !== 0 ? ['--userns=keep-id'] : []),
    ...(runtime === undefined ? [] : [`--runtime=${runtime}`]),
    bindFlag(launcher, `${INSIDE}/execfleet-launcher`, false),
    ...more,
    ...[`--entrypoint=${INSIDE}/execfleet-launcher`, imageId, mode],
  ];
}

/** The cgroup also holds the job's inputs, and `ownProcesses` that are not the job's. */
export function limitFlags(plan: SandboxPlan, ownProcesses: number): string[] {
  const { memoryBytes, cpus, processes } = plan.limits;
  const memory = Math.max(memoryBytes + bytesOf(plan), MIN_MEMORY_BYTES);
  return [
    ...[`--memory=${memory}`, `--memory-swap=${memory}`, `--pids-limit=${processes + ownProcesses}`],
    // Unlike --cpus, these flags accept more cores than the host has.
    ...[`--cpu-period=${CPU_PERIOD_US}`, `--cpu-quota=${Math.round(cpus * CPU_PERIOD_US)}`],
  ];
}

export function bindFlag(source: string, target: string, isWritable: boolean): string {
  return `--mount=type=bind,source=${checkMountPath(source)},target=${checkMountPath(target)}${isWritable ? '' : ',readonly'}`;
}

export function scratchFlag(
  { isPodman, user }: ContainerSetup,
  path: string,
  isWritable: boolean,
  { scratchBytes }: Limits,
): string {
  const owner = isPodman ? 'U,notmpcopyup' : `uid=${user.uid},gid=${user.gid}`;
  return `--tmpfs=${checkMountPath(path)}:${isWritable ? 'rw' : 'ro'},exec,nosuid,nodev,mode=755,size=${scratchBytes},${owner}`;
}

// A path from a token's grant could otherwise inject mount options.
function checkMountPath(path: string): string {
  if (!/[,:"\p{Cc}]|\s$/u.test(path)) return path;
  throw new Error(
    `the docker back end cannot mount ${quote(path)}: it has a comma, colon, quote or control character, or ends in a space`,
  );
}
