import {
  DEFAULTS,
  ExecfleetError,
  type HostFacts,
  type Isolation,
  innermost,
  messageOf,
  persistsAll,
} from '@execfleet/protocol';
import { CONTROLLERS } from '../cgroup/parent.ts';
import { launcherBinary } from '../launcher-binary.ts';
import { NAMESPACES } from '../native/run-in-pool.ts';
import { cannotIsolate, cgroupWarnings, probe } from '../probe/probe.ts';
import { withWorkspace } from '../rootfs/host-map.ts';
import { programDigester } from '../rootfs/program-digest.ts';
import { resolveIn } from '../rootfs/resolve.ts';
import { runPlan } from '../run/run-plan.ts';
import type { Sandbox, SandboxConfig } from '../sandbox.ts';
import { hostCpus } from '../steps/generated-files.ts';
import { parseEnforcedLimits, SHOW_LIMITS } from './enforced-limits.ts';
import { Engine } from './engine.ts';
import type { ContainerSetup } from './flags.ts';
import { Image } from './image.ts';
import { imageView, systemLinks } from './image-view.ts';
import { type ImageMap, mapMounts } from './mounts.ts';
import { runInContainer } from './run-in-container.ts';

export interface DockerOptions {
  image?: string;
  /** The command: docker, podman, or a path. */
  engine?: string;
  /** An OCI runtime that the engine knows, in place of its default. */
  runtime?: string;
}

/** Opens the docker back end, having proved with a real container that it isolates jobs. */
export async function openDockerSandbox(config: SandboxConfig & DockerOptions): Promise<Sandbox> {
  const launcher = config.launcherPath ?? (await launcherBinary());
  const engine = await Engine.find(config.engine);
  const imageId = await engine.idOf(config.image ?? DEFAULTS.sandboxImage);
  const setup = { isPodman: engine.isPodman, imageId, runtime: config.runtime, launcher, user: userFor(config) };
  try {
    return await openAndProbe(engine, setup, config);
  } catch (error) {
    await engine.close();
    throw error;
  }
}

async function openAndProbe(engine: Engine, setup: ContainerSetup, config: SandboxConfig): Promise<Sandbox> {
  const image = new Image(engine, setup);
  const remedies = (): string[] => [
    `the image needs /bin/sh, and ${engine.command} must run on this host and see this process's temporary files`,
    'where SELinux is enforcing, containers must be allowed to read the launcher and the workspaces',
  ];
  const links = await systemLinks(image).catch((error: unknown) => {
    throw cannotIsolate(messageOf(error), remedies());
  });
  const host: HostFacts = {
    links,
    landlock: image.landlock,
    cpus: hostCpus(),
    moreSystemDirectories: ['/opt'],
    whyNoSessions: needsNativeBackEnd('openSession', 'open a session').message,
    whyNoSteps: needsNativeBackEnd('steps', 'run steps').message,
  };
  const map = mapMounts(config, links);

  const assumed: Isolation = {
    backend: 'docker',
    namespaces: NAMESPACES,
    cgroup: null,
    controllers: [...CONTROLLERS],
    seccomp: true,
    landlock: false,
    uid: setup.user.uid,
    image: setup.imageId,
    runtime: setup.runtime,
  };
  const runnerFor = (mapped: ImageMap, isolation: Isolation) => ({
    host,
    run: runPlan.bind(null, runInContainer(engine, setup, mapped, isolation)),
  });
  // The probe gets a dummy listener, to show that the engine can mount a socket. Another runtime may not support that.
  const { stdout } = await probe(
    runnerFor(map, assumed),
    remedies,
    SHOW_LIMITS,
    setup.runtime === undefined ? { dockerSocket: '/dev/null' } : {},
  );
  const isolation = { ...assumed, ...parseEnforcedLimits(stdout.text) };
  const warnings = cgroupWarnings(isolation, config.allowMissingCgroup);
  await engine.sweepAbandoned();

  const digestOnHost = programDigester(isolation.uid);
  const viewOf = (mapped: ImageMap): Sandbox => ({
    ...runnerFor(mapped, isolation),
    isolation,
    warnings,
    launcher: setup.launcher,
    async resolve(lookup) {
      if (persistsAll(lookup.mounts)) throw needsNativeBackEnd('persist', 'keep more than /workspace');
      return resolveIn(imageView(image, mapped, setup), lookup);
    },
    async digestProgram(plan) {
      if (!('program' in plan)) return null;
      const { file, realPath } = plan.program;
      return (innermost(plan.mounts, realPath)?.kind ?? 'system') === 'system'
        ? image.digest(realPath).catch(() => null)
        : digestOnHost(file);
    },
    withMounts: (next) => viewOf(mapMounts(next, links)),
    inWorkspace: (directory) => viewOf({ ...mapped, ...withWorkspace(mapped, directory) }),
    inImage() {
      throw needsNativeBackEnd('image', 'run a job in any image but its --sandbox-image');
    },
    close: () => engine.close(),
  });
  return viewOf(map);
}

function needsNativeBackEnd(field: string, what: string): ExecfleetError {
  const message = `the docker back end cannot ${what}; use a worker with --sandbox-type native`;
  return new ExecfleetError('permission_denied', message, { field });
}

/** A worker that is not root cannot chown its workspaces, so its jobs run as the worker's own user. */
function userFor({ jobUid = DEFAULTS.jobUid }: SandboxConfig): ContainerSetup['user'] {
  const [uid = 0, gid = 0] = [process.geteuid?.(), process.getegid?.()];
  return uid === 0 ? { uid: jobUid, gid: jobUid } : { uid, gid };
}
