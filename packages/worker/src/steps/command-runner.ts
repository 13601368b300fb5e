// Runs one of the commands of a job that has steps, in a fresh sandbox.
import { type Command, type CommandPlan, isExecfleetError, type OperationPlan } from '@execfleet/protocol';
import { withCleanUp } from '@execfleet/runtime';
import type { Lease, Sandbox } from '@execfleet/sandbox';
import {
  type JobControls,
  outcomeWithoutCommand,
  type Run,
  type RunHooks,
  runWithoutSandbox,
} from '@execfleet/sandbox';
import type { Logger } from 'pino';
import { transferFault } from '../blobs/worker-blobs.ts';
import { type Access, apart, type SharedFiles } from './shared-files.ts';
import type { StepInputs } from './step-inputs.ts';

export interface RunnerParts {
  log: Logger;
  lease: Lease;
  sandbox: Sandbox;
  inputs: StepInputs;
  /** Undefined for a job of one step, which needs none. */
  shared: SharedFiles | undefined;
  /** Those that every command gets. */
  hooks: RunHooks & { signal: AbortSignal };
}

export interface CommandRequest {
  command: Command;
  plan: CommandPlan | OperationPlan;
  /** A judge does not see the shared files at all. */
  access: Access | 'none';
  hooks?: Partial<RunHooks>;
  /** Those of its inputs that the worker has made, by their digests. */
  made?: ReadonlyMap<string, Buffer>;
}

export class CommandRunner {
  /** The commands that are running. */
  readonly running = new Set<JobControls>();
  readonly #parts: RunnerParts;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
  }

  /** Never rejects. */
  run(request: CommandRequest): Promise<Run> {
    return this.#run(request).catch((error: unknown) => this.failed(error));
  }

  /** The run of a command whose inputs could not be had. */
  failed(error: unknown): Run {
    const { hooks, log } = this.#parts;
    if (hooks.signal.aborted) return { ...runWithoutSandbox(null), ...outcomeWithoutCommand('cancelled') };
    if (!isExecfleetError(error)) log.error({ err: error }, "could not move a step's files");
    return runWithoutSandbox(transferFault(error));
  }

  async #run({ command, plan: planned, access, hooks: own, made }: CommandRequest): Promise<Run> {
    const { lease, inputs, shared, hooks } = this.#parts;
    const { signal } = hooks;
    signal.throwIfAborted();
    const { sandbox, plan, withLayers } =
      shared && access !== 'none' ? shared.place(planned, access) : apart(this.#parts.sandbox, planned);
    const writer = access === 'write' ? shared : undefined;
    return await withCleanUp(async (defer) => {
      const staged = await inputs.stage(command, plan, { signal, defer, made });
      const run = await sandbox.run({ ...plan, ...staged.plan, ...withLayers(staged.plan.layers) }, lease, {
        ...hooks,
        ...own,
        inputs: staged.chunks,
        diskUsage: writer?.usage,
        onStart: (controls) => {
          this.running.add(controls);
          defer(() => this.running.delete(controls));
          hooks.onStart?.(controls);
          own?.onStart?.(controls);
        },
      });
      if (writer) writer.usage = run.diskUsage;
      return run;
    });
  }
}
