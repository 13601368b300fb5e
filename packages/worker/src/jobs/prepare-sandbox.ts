import type { PreparedRun } from '@execfleet/sandbox';
import type { AllowedJob, WorkerContext } from '../context.ts';

/**
 * Has the job's sandbox built while Redis records the start. With every core busy that would gain nothing, and would
 * wake the launcher once more.
 */
export function prepareSandbox({ running }: WorkerContext, allowed: AllowedJob): PreparedRun | undefined {
  const { job, plan, sandbox, workspace } = allowed;
  if (running.size >= (sandbox.host.cpus ?? 1) || !('program' in plan) || allowed.session || allowed.fault)
    return undefined;
  // These decide what is mounted only once the job has started.
  if (allowed.located || allowed.copy || (job.workspace !== undefined && !workspace)) return undefined;
  const prepared = (workspace ? sandbox.inWorkspace(workspace.directory, workspace.changes) : sandbox).prepare?.(plan);
  if (prepared) allowed.defer(prepared.discard);
  return prepared;
}
