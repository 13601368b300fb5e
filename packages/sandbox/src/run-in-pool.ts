import { type CommandPlan, type Isolation, messageOf } from '@execfleet/protocol';
import { doorsFor } from './egress/doors.ts';
import type { Gate } from './egress/gate.ts';
import { endingOf, usageOf } from './ending.ts';
import type { Lease } from './lease.ts';
import { OutputCapture } from './output.ts';
import type { Identity } from './process-steps.ts';
import type { Run } from './sandbox.ts';
import type { Confinement, Slot } from './slot.ts';
import type { SlotPool } from './slot-pool.ts';

const NAMESPACES = ['pid', 'mount', 'ipc', 'uts', 'network', 'cgroup'];

export interface Runway {
  pool: SlotPool;
  identity: Identity;
  confinement: Confinement;
}

/** Runs one command in a slot. A fault of the sandbox is a run that `failed`. */
export async function runInPool(
  { pool, identity, confinement }: Runway,
  plan: CommandPlan,
  lease: Lease,
  gate: Gate | undefined,
  signal?: AbortSignal,
): Promise<Run> {
  const stdout = new OutputCapture(plan.limits.outputBytes);
  const stderr = new OutputCapture(plan.limits.outputBytes);
  const doors = doorsFor(plan, gate);
  let slot: Slot | undefined;
  let run: Omit<Run, 'stdout' | 'stderr'>;
  try {
    slot = await pool.take(plan);
    const output = { stdout: (piece: Buffer) => stdout.write(piece), stderr: (piece: Buffer) => stderr.write(piece) };
    const report = await slot.run(plan, lease, { ...output, confinement, doors, signal });
    run = { ...endingOf(report, plan), usage: usageOf(report), isolation: isolationOf(slot, identity, plan) };
    slot.prepareAhead(plan, confinement);
    pool.giveBack(slot);
  } catch (error) {
    await slot?.close();
    run = {
      outcome: 'failed',
      exitCode: null,
      signal: null,
      error: { code: 'sandbox_unavailable', message: `the sandbox failed: ${messageOf(error)}` },
      usage: { wallMs: 0, cpuMs: 0, peakMemoryBytes: 0 },
      isolation: null,
    };
  }
  doors.close();
  return { ...run, stdout: stdout.end(), stderr: stderr.end() };
}

function isolationOf({ home }: Slot, { id, hostUser }: Identity, plan: CommandPlan): Isolation {
  return {
    backend: 'native',
    namespaces: hostUser ? ['user', ...NAMESPACES] : NAMESPACES,
    cgroup: home.version,
    controllers: home.controllers,
    seccomp: true,
    landlock: plan.removableIn !== undefined,
    uid: hostUser?.uid ?? id,
  };
}
