// Runs one job in a container of its own.
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Isolation } from '@execfleet/protocol';
import {
  cpuMeterV1,
  cpuMeterV2,
  memoryMetersV1,
  memoryMetersV2,
  processMeters,
  throttleMeterV1,
  throttleMeterV2,
} from '../cgroup/meters.ts';
import { CGROUP_VIEW } from '../cgroup/parent.ts';
import { type TrustFiles, trustFilesFor } from '../egress/inspection/trust-files.ts';
import type { Listeners } from '../egress/listeners.ts';
import { LauncherClient } from '../launcher/client.ts';
import type { Launcher } from '../launcher/process.ts';
import { CONTROL, type Step } from '../launcher/wire.ts';
import { plainJob } from '../run/plain-job.ts';
import { runInLauncher } from '../run/run-in-launcher.ts';
import type { RunInSandbox } from '../run/run-plan.ts';
import { identitySteps, processSteps } from '../steps/process.ts';
import type { Engine } from './engine.ts';
import { bindFlag, type ContainerSetup, INSIDE, limitFlags, runFlags } from './flags.ts';
import { type ImageMap, type MountSpec, mountSpecs } from './mounts.ts';

const METERS = [
  ...[cpuMeterV1(`${CGROUP_VIEW}/cpuacct`), ...memoryMetersV1(`${CGROUP_VIEW}/memory`)],
  ...[cpuMeterV2(CGROUP_VIEW), ...memoryMetersV2(CGROUP_VIEW, true)],
  ...[throttleMeterV1(`${CGROUP_VIEW}/cpu`), ...processMeters(`${CGROUP_VIEW}/pids`)],
  ...[throttleMeterV2(CGROUP_VIEW), ...processMeters(CGROUP_VIEW)],
];

const LOW_PORTS = '--sysctl=net.ipv4.ip_unprivileged_port_start=0';

export function runInContainer(
  engine: Engine,
  setup: ContainerSetup,
  map: ImageMap,
  isolation: Isolation,
): RunInSandbox {
  return async (request, { listeners, ...output }) => {
    const { plan } = request;
    const launcher = await withListeners(listeners, trustFilesFor(plan.egress), async (listenerMounts) => {
      const specs = [...mountSpecs(setup, map, plan), ...listenerMounts];
      const steps = specs.flatMap((spec) => spec.steps);
      const ownProcesses = steps.some(([op]) => op === 'forward') ? 2 : 1;
      const flags = new Set([...limitFlags(plan, ownProcesses), ...specs.flatMap((spec) => spec.flags)]);
      const started = await engine.start(runFlags(setup, '--contained', [...flags]));
      started.send(CONTROL.prepare, [
        ...steps,
        ...METERS,
        ...identitySteps({ id: setup.user.uid }),
        ...processSteps(plan, { id: setup.user.uid }, isolation.controllers).filter((step) => canTake(setup, step)),
      ]);
      return started;
    });
    try {
      const client = new LauncherClient(launcher, launcher.ended);
      const done = await client.withSandbox(
        () => false,
        (sandbox) => runInLauncher(plainJob(sandbox, request, output), request),
      );
      return { ...done, isolation: { ...isolation, landlock: plan.removableIn !== undefined } };
    } finally {
      // Its processes are all dead by now, so the result need not wait for the engine to clear up.
      launcher.close();
    }
  };
}

// gVisor has no priorities, and refuses to limit them.
function canTake({ runtime }: ContainerSetup, [op, name]: Step): boolean {
  return runtime === undefined || op !== 'rlimit' || (name !== 'nice' && name !== 'rtprio');
}

/**
 * Serves each TCP listener on a Unix socket that is mounted into the container, as the trust files are. Their names are
 * removed from the host once the container has started, so that they cannot be left behind.
 */
async function withListeners(
  listeners: Listeners,
  trustFiles: TrustFiles | undefined,
  start: (specs: MountSpec[]) => Promise<Launcher>,
): Promise<Launcher> {
  const wanted = listeners.steps.filter((step) => step[0] === 'listen');
  if (wanted.length === 0) return start([]);
  // The engine cannot see a systemd unit's private /tmp.
  const directory = mkdtempSync(join(process.env.RUNTIME_DIRECTORY ?? tmpdir(), 'execfleet-'));
  try {
    const specs: MountSpec[] = [];
    for (const [inside, content] of trustFiles ?? []) {
      const file = join(directory, basename(inside));
      writeFileSync(file, content);
      chmodSync(file, 0o444);
      specs.push({ flags: [bindFlag(file, inside, false)], steps: [] });
    }
    for (const [, listenerId, address, port] of wanted) {
      const [socket, inside] = [join(directory, String(listenerId)), `${INSIDE}/listener-${listenerId}`];
      const server = createServer({ allowHalfOpen: true });
      await once(server.listen(socket), 'listening');
      listeners.take(listenerId, server);
      chmodSync(socket, 0o666);
      if (address.startsWith('/')) specs.push({ flags: [bindFlag(socket, address, true)], steps: [] });
      else
        specs.push({
          flags: [bindFlag(socket, inside, true), ...(port < 1024 ? [LOW_PORTS] : [])],
          steps: [['forward', address, port, inside]],
        });
    }
    return await start(specs);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}
