import {
  argvWith,
  type Capability,
  type Claims,
  type CommandPlan,
  contains,
  DOCKER_SOCKET,
  type EgressRules,
  ExecfleetError,
  type HostFacts,
  type InputFile,
  type Inputs,
  innermost,
  type Job,
  type Limits,
  type Mount,
  type PathResolver,
  parentsOf,
  quote,
  type Resolution,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import type { ShellJob } from '../guard/guard.ts';
import type { Policy } from '../policy/policy.ts';
import { ANY_PROGRAM } from '../policy/policy-schema.ts';
import { checkAllowlist } from './allowlist.ts';
import { egressEnv, withJavaTrust } from './egress.ts';
import { environmentOf, type ShellSettings, searchPathOf, shellFor } from './environment.ts';
import { hasLayer } from './images.ts';
import { grantsOn } from './mounts.ts';

/** No producer can send these two. `isCwdKept` says that `cwd` is where the job's context is. `home` is its session's. */
export type JudgedJob = Job & { isCwdKept?: boolean; home?: string };

const BASH = '/bin/bash';

/** The command line that a job stands for. A request's is its method and URL, less the query, where keys often are. */
export function argvOf(job: Job, policy: Pick<Policy, 'python'> & ShellSettings): string[] {
  return argvWith(job, { shell: shellFor(job, policy), python: policy.python });
}

/** Where a command runs, what it sees and what it is given. Throws the refusal. */
export async function commandPlan(
  job: JudgedJob,
  claims: Claims,
  policy: Policy,
  { host, resolve }: PathResolver,
  { mounts, limits, egress }: { mounts: Mount[]; limits: Limits; egress: EgressRules | undefined },
  checkScript: (script: ShellJob) => void,
): Promise<Omit<CommandPlan, 'limits' | 'subject'>> {
  const kind = job.argv ? 'argv' : job.shell === undefined ? 'python' : 'shell';
  const dockerSocket = dockerSocketFor(claims, policy);
  const network = { ...(egress && egressEnv(egress)), ...(dockerSocket && { DOCKER_HOST: `unix://${DOCKER_SOCKET}` }) };
  const env = withJavaTrust(environmentOf(job, policy, { host, mounts, limits }, network), egress);
  const argv = argvOf(job, policy);
  const cwd = job.cwd === undefined ? WORKSPACE : job.cwd.startsWith('/') ? job.cwd : `${WORKSPACE}/${job.cwd}`;
  const commands = job.argv ? policy.commands.map(({ name }) => name).filter((name) => name !== ANY_PROGRAM) : [];
  const { home } = job;
  const viaWorkspace = (path: string): string =>
    home && contains(home, path) && !path.split('/').includes('..') ? WORKSPACE + path.slice(home.length) : path;
  const searchPath = searchPathOf(mounts, policy, host).filter((directory) => !home || !contains(home, directory));
  const lookUp = (program: string): Promise<Resolution> =>
    resolve({ mounts, program: viaWorkspace(program), searchPath, cwd: viaWorkspace(cwd), commands });
  // These stand in for a person's shell.
  const bash =
    (job.context || job.login) && job.shell !== undefined && argv[0] === '/bin/sh' ? await lookUp(BASH) : undefined;
  if (bash?.program.file) argv[0] = BASH;
  const [program = ''] = argv;
  const resolution = bash?.program.file ? bash : await lookUp(program);
  // The job's input files include the program, which will replace any file that is there now.
  const { realPath: programPath } = resolution.program;
  if (inputAt(programPath, job) ?? referenceAt(programPath, job)) resolution.program.file = undefined;

  const checkGranted = (realPath: string, what: string, field: string): void => {
    const mount = innermost(mounts, realPath);
    // A link in /proc could lead to any program, under a name that the allowlist does not know.
    const isInLayer = hasLayer(job) && !['/dev', '/proc', '/sys'].some((own) => contains(own, realPath));
    if (host.image && (mount ? mount.kind === 'system' : isInLayer || realPath === '/')) return;
    const granted = grantsOn(host, claims).some(({ prefix }) => contains(prefix, realPath));
    // The sandbox's own /etc, and the root that holds the mounts, are there for every job.
    const present = mount || realPath === '/' || contains('/etc', realPath);
    if (!granted || !present) throw outsideGrants(what, field);
  };
  checkGranted(resolution.program.realPath, `the program ${quote(program)}`, job.argv ? 'argv[0]' : kind);
  const isShared = ({ kind, path }: Mount): boolean => kind === 'host' && innermost(policy.mounts, path)?.mode === 'rw';
  if (host.image && !program.startsWith('/') && resolution.passedMounts.some(isShared)) {
    const message = `in the image, ${quote(program)} leads to a mount that jobs can write to; give its path`;
    throw new ExecfleetError('permission_denied', message, { field: 'argv[0]' });
  }
  // The guard goes before the check of cwd, so that a directory outside the workspace gets the same refusal whether or
  // not it is granted.
  const isRoot = job.user === 'root';
  if (job.shell !== undefined) checkScript({ source: job.shell, cwd: resolution.realCwd, env, isRoot, ...job.guard });
  // A context may have gone anywhere in the sandbox, as any script can, and a login may start there.
  if (job.cwd !== undefined && !job.isCwdKept && !job.login)
    checkGranted(resolution.realCwd, `cwd ${quote(job.cwd)}`, 'cwd');
  const requiredCapabilities = job.argv ? checkAllowlist(program, resolution.sameFileAs, claims, policy) : [];

  return {
    ...sandboxAccess(mounts, claims, policy, host, isRoot),
    kind,
    argv,
    program: resolution.program,
    cwd,
    env,
    collect: job.collect?.length ? job.collect : undefined,
    mounts,
    egress,
    requiredCapabilities,
    ...(job.pty && { pty: job.pty }),
    ...(job.openStdin && { openStdin: true }),
  };
}

/** What every process in a sandbox with these mounts can do to files, and whether it reaches Docker. */
export function sandboxAccess(
  mounts: Mount[],
  claims: Claims,
  policy: Policy,
  host: HostFacts,
  isRoot: boolean,
): Pick<CommandPlan, 'capabilities' | 'removableIn' | 'dockerSocket'> {
  const dockerSocket = dockerSocketFor(claims, policy);
  const { capabilities, removableIn } = filesystemAccess(mounts, claims, host, isRoot);
  return { capabilities: dockerSocket ? [...capabilities, 'DockerAccess'] : capabilities, removableIn, dockerSocket };
}

function dockerSocketFor({ caps }: Claims, policy: Policy): string | undefined {
  return caps.includes('DockerAccess') ? policy.dockerSocket : undefined;
}

export function inputAt(path: string, { files = {} }: Inputs): InputFile | undefined {
  const key = keyFor(path);
  return Object.hasOwn(files, key) ? files[key] : undefined;
}

/** The path of the innermost blob or tree that may bring this file. */
export function referenceAt(path: string, { references }: Job): string | undefined {
  const { files } = references ?? {};
  if (!files) return undefined;
  const key = keyFor(path);
  return [...(key === path ? [] : ['.']), ...parentsOf(key), key].findLast((each) => Object.hasOwn(files, each));
}

/** An absolute path as a job's `files` would have it. */
function keyFor(path: string): string {
  return contains(WORKSPACE, path) ? path.slice(WORKSPACE.length + 1) : path;
}

function filesystemAccess(
  mounts: Mount[],
  claims: Claims,
  host: HostFacts,
  isRoot: boolean,
): Pick<CommandPlan, 'capabilities' | 'removableIn'> {
  const capabilities: Capability[] = mounts.some(({ kind }) => kind === 'host') ? ['FilesystemRead'] : [];
  const written = mounts.filter(({ writable, area }) => writable && area !== TMP);
  if (written.length === 0) return { capabilities };
  capabilities.push('FilesystemWrite');
  if (claims.caps.includes('FilesystemDelete')) return { capabilities: [...capabilities, 'FilesystemDelete'] };

  if (!host.landlock) {
    throw new ExecfleetError(
      'sandbox_unavailable',
      'FilesystemWrite without FilesystemDelete needs Landlock, which this kernel lacks; grant both or neither',
    );
  }
  // A job may remove its temporary files, and root the files in its own copy of the image.
  const own = isRoot ? ['/etc', ...mounts.filter(({ kind }) => kind === 'system').map(({ path }) => path)] : [];
  // Landlock's rules apply through mounts, so permission to remove files in /tmp would extend to a mount below it.
  const isSafe = (directory: string): boolean => !written.some(({ path }) => contains(directory, path));
  return { capabilities, removableIn: ['/dev/shm', ...[TMP, ...own].filter(isSafe)] };
}

// The message is the same whether or not the path exists, so that it reveals nothing about the host.
function outsideGrants(what: string, field: string): ExecfleetError {
  return new ExecfleetError(
    'fs_denied',
    `${what} is outside what the job may read; the token needs an fs grant for it, ` +
      "and a host path also needs FilesystemRead and a place in the policy's mounts",
    { field },
  );
}
