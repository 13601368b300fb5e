// The fleet's own reading and writing of a workspace's files, whichever of a root job's users they belong to. It is done
// in a sandbox, because a worker that is not root has no other way to act for those users.
import { DAY_MS, ExecfleetError, type OperationPlan, WORKSPACE } from '@execfleet/protocol';
import { Lease } from '../../lease.ts';
import { planOf } from '../../probe/probe.ts';
import type { Sandbox } from '../../sandbox.ts';
import type { FileTransfer } from '../file-transfer.ts';

/** A directory of the host, whose path has no link in it. */
export interface OwnDirectory {
  sandbox: Sandbox;
  directory: string;
  signal: AbortSignal;
}

export async function withAllFiles<Value>(
  { sandbox, directory, signal }: OwnDirectory,
  work: (transfer: FileTransfer) => Promise<Value>,
): Promise<Value> {
  const { subject, limits } = planOf(sandbox.host, '', { timeoutMs: DAY_MS });
  const plan: OperationPlan = {
    ...{ kind: 'operation', operation: { kind: 'snapshot' }, allFiles: true, subject, limits },
    ...{ capabilities: [], requiredCapabilities: [] },
    mounts: [{ path: WORKSPACE, area: WORKSPACE, kind: 'workspace', writable: true }],
  };
  let done: { value: Value } | undefined;
  async function operate(transfer: FileTransfer): Promise<void> {
    done = { value: await work(transfer) };
  }
  const run = await sandbox
    .inWorkspace(directory)
    .run(plan, new Lease(DAY_MS), { signal, operate, audit: async () => {} });
  if (done) return done.value;
  signal.throwIfAborted();
  const { code, message, ...details } = run.error ?? { code: 'unavailable', message: `it ended as ${run.outcome}` };
  throw new ExecfleetError(code, message, details);
}
