// The conformance suite says what any sandbox back end must do. It runs under vitest, and on its own
// (standalone.ts) where vitest cannot go: as another user, and in the virtual machine.
import assert from 'node:assert/strict';
import { chmodSync, chownSync, existsSync, lstatSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { missingPrograms, openImageCache, pullImage } from '@execfleet/images';
import { authorize, DEFAULT_GRANTS, type PolicyInput, parsePolicy, type Venue } from '@execfleet/policy';
import {
  CAPABILITIES,
  type Claims,
  FIXED_PATH,
  inTransferOrder,
  type JobInput,
  type Plan,
  parseJob,
  parseJobWithContents,
} from '@execfleet/protocol';
import {
  type BackEnd,
  Lease,
  type OpenSession,
  openSandbox,
  type RootImage,
  type Run,
  type RunHooks,
  removeTree,
  type Sandbox,
  type SandboxConfig,
} from '@execfleet/sandbox';
import { claimsWith } from '../support/fixtures/claims.ts';
import { descendantsOf, hostProcesses } from '../support/host/host-traces.ts';

export interface HarnessOptions {
  launcherPath: string;
  /** Stretches deadlines for a slow machine. */
  slowdown: number;
  backEnd?: BackEnd;
  /** The source of an image for every job, and where to keep it. */
  inImage?: { source: string; directory?: string };
}

export interface Case {
  name: string;
  /**
   * A program on the job's PATH, a cgroup controller, `landlock`, `x64`, `images` for the programs that pull them, or
   * one of `SETTINGS`.
   */
  needs: string[];
  body(harness: Harness): Promise<void>;
}

export type Harness = Awaited<ReturnType<typeof openHarness>>;

export interface RunOptions {
  claims?: Partial<Claims>;
  /** Grants the two host directories too. */
  withHost?: boolean;
  policy?: PolicyInput;
  lease?: Lease;
  signal?: AbortSignal;
  /** From `newWorkspace`. */
  workspace?: string;
  /** From `pull`. */
  image?: RootImage;
  hooks?: Partial<RunHooks>;
  /** From `withSession`. */
  session?: { open: OpenSession; venue: Venue };
}

export const NO_AUDIT = { audit: async () => {} };

/** A case that needs one of these is left out of the other runs: a back end, and what the native one's jobs run in. */
export const SETTINGS = ['native', 'docker', 'host', 'debian'];

export const CASES: Case[] = [];

export function conforms(name: string, body: Case['body'], ...needs: string[]): void {
  CASES.push({ name, needs, body });
}

/** A directory that a job's uid can use, whichever that is. */
export function sharedDirectory(...parts: string[]): string {
  const path = join(...parts);
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o777);
  return path;
}

export async function openHarness({ launcherPath, slowdown, backEnd = {}, inImage }: HarnessOptions) {
  const base = sharedDirectory(mkdtempSync(join(tmpdir(), 'conformance-')));
  const [readOnly, writable] = [sharedDirectory(base, 'read-only'), sharedDirectory(base, 'writable')];
  // The docker back end refuses a mount that holds the fleet's own files.
  const state = sharedDirectory(sharedDirectory(backEnd.type === 'docker' ? base : writable, 'project'), 'state');
  writeFileSync(join(state, 'issuer.key'), 'canary');

  const mounts = [{ path: readOnly }, { path: writable, mode: 'rw' as const }];
  const config: SandboxConfig = { mounts, hidden: [state], launcherPath, allowMissingCgroup: true };
  const onHost = await openSandbox(backEnd, config).catch((error) => {
    rmSync(base, { recursive: true });
    throw error;
  });

  async function pull(source: string, directory = join(base, 'images')): Promise<RootImage> {
    const options = { signal: new AbortController().signal, onProgress() {} };
    const cache = openImageCache(onHost, directory);
    const { image, release } = await pullImage(cache, source, options);
    release();
    return cache.asRoot(image, 'test');
  }
  const everyJobs = inImage && (await pull(inImage.source, inImage.directory));
  const within = (opened: Sandbox, image = everyJobs) => (image ? opened.inImage(image) : opened);
  const open = async (changes: Partial<SandboxConfig> = {}) =>
    within(await openSandbox(backEnd, { ...config, ...changes }));
  const sandbox = within(onHost);
  const viewFor = ({ workspace, image }: RunOptions) =>
    workspace ? within(onHost, image).inWorkspace(workspace, `${workspace}-changes`) : within(onHost, image);

  function rulesFor(options: RunOptions) {
    const hostGrants = options.withHost ? [{ prefix: base, mode: 'rw' as const }] : [];
    const caps = CAPABILITIES.filter((capability) => capability !== 'HttpAllHosts');
    const claims = claimsWith({ caps, fs: [...DEFAULT_GRANTS, ...hostGrants], ...options.claims });
    const defaults = { timeoutMs: Math.min(600_000, 60_000 * slowdown) };
    const policy = parsePolicy({
      commands: [{ name: '*', capabilities: [] }],
      mounts,
      defaults,
      tools: { exec: { enable_deny_patterns: false } },
      ...((options.image ?? everyJobs) && {
        images: { test: { source: 'dir:/test', root: true } },
        default_image: 'test',
      }),
      ...options.policy,
    });
    return { claims, policy };
  }

  function verdictOn(job: JobInput, options: RunOptions = {}) {
    const { claims, policy } = rulesFor(options);
    return authorize(parseJob(job), claims, policy, options.session?.venue ?? viewFor(options));
  }

  async function planFor(job: JobInput, options?: RunOptions): Promise<Plan> {
    const verdict = await verdictOn(job, options);
    if (!verdict.allowed) assert.fail(`denied: ${verdict.error.message}`);
    return verdict.plan;
  }

  const runPlan = (plan: Plan, options: RunOptions = {}): Promise<Run> =>
    (options.session?.open ?? viewFor(options)).run(plan, options.lease ?? new Lease(3_600_000), {
      ...NO_AUDIT,
      signal: options.signal,
      ...options.hooks,
    });

  /** `contents` has the bytes of each collected file. */
  async function run(job: JobInput, options: RunOptions = {}): Promise<Run & { contents: Record<string, Buffer> }> {
    const whole = options.session ? { session: 's', ...job } : options.workspace ? { workspace: 'w', ...job } : job;
    const kept: Buffer[] = [];
    async function* inputs() {
      yield* parseJobWithContents(whole).contents.filter(({ length }) => length > 0);
    }
    const hooks = { inputs: inputs(), keepFiles: async (piece: Buffer) => void kept.push(piece), ...options.hooks };
    const ended = await runPlan(await planFor(whole, options), { ...options, hooks });
    let rest = Buffer.concat(kept);
    const contents = inTransferOrder(ended.files).map(([path, { bytes }]) => {
      const content = rest.subarray(0, bytes);
      rest = rest.subarray(bytes);
      return [path, content];
    });
    return { ...ended, contents: Object.fromEntries(contents) };
  }

  return {
    ...{ sandbox, open, backEnd, config, base, readOnly, writable, state, slowdown, verdictOn, planFor, runPlan, run },
    viewFor,
    rulesFor,
    pull,
    /** The image of every job, if there is one. */
    image: everyJobs,
    path: everyJobs ? '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' : FIXED_PATH.join(':'),

    /** The stdout of a job that must succeed. A string is a shell script. */
    async output(job: JobInput | string, options?: RunOptions): Promise<string> {
      const { outcome, exitCode, error, stdout, stderr } = await run(
        typeof job === 'string' ? { shell: job } : job,
        options,
      );
      assert.equal(exitCode, 0, `${outcome} ${exitCode} ${error?.message ?? ''}\n${stdout.text}${stderr.text}`);
      return stdout.text;
    },

    /** A second harness with its own launchers, so that consecutive jobs run in the same launcher. */
    openAnother: () =>
      openHarness({
        launcherPath,
        slowdown,
        backEnd,
        inImage: inImage && { directory: join(base, 'images'), ...inImage },
      }),

    /** The processes in all our sandboxes. A container's monitor is not our descendant, so it is found by name. */
    processes: () =>
      backEnd.type === 'docker'
        ? hostProcesses()
            .filter(({ name }) => name === 'conmon')
            .flatMap(({ pid }) => descendantsOf(pid))
        : descendantsOf(process.pid),

    /** Makes a workspace among the fleet's hidden files, where a worker would keep it. */
    newWorkspace(): string {
      const directory = mkdtempSync(join(state, 'workspace-'));
      chmodSync(directory, 0o755);
      if (process.geteuid?.() === 0) chownSync(directory, sandbox.isolation.uid, sandbox.isolation.uid);
      return directory;
    },

    /** Those of a case's needs that this host does not meet. */
    missing: (needs: string[]): string[] =>
      needs.filter((need) => {
        if (need === 'landlock') return !sandbox.host.landlock;
        if (need === 'native' || need === 'docker') return need !== sandbox.isolation.backend;
        if (need === 'host') return sandbox.isolation.backend !== 'native' || inImage !== undefined;
        if (need === 'debian') return inImage === undefined;
        if (need === 'images') return missingPrograms() !== undefined || !existsSync('/bin/busybox');
        if (need === 'x64') return process.arch !== 'x64';
        return (
          !sandbox.isolation.controllers.includes(need) &&
          !FIXED_PATH.some((bin) => lstatSync(join(everyJobs?.rootfs ?? '/', bin, need), { throwIfNoEntry: false }))
        );
      }),

    async close(): Promise<void> {
      await removeTree(base, sandbox.root).finally(sandbox.close);
    },
  };
}

export function assertOutcome(
  run: Run,
  outcome: Run['outcome'],
  exitCode: number | null,
  signal: string | null = null,
) {
  const { error, stderr } = run;
  const found = { outcome: run.outcome, exitCode: run.exitCode, signal: run.signal };
  assert.deepEqual(found, { outcome, exitCode, signal }, `${JSON.stringify({ ...found, error })}\n${stderr.text}`);
}
