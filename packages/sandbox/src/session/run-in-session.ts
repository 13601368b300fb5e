// One job in a session. It takes the same way as a plain job, through processes of its own in place of init.
import { setMaxListeners } from 'node:events';
import { unlessAborted } from '@execfleet/runtime';
import type { DiskUsage } from '../disk/disk-usage.ts';
import { FileTransfer } from '../files/file-transfer.ts';
import type { WriteInTurn } from '../files/inputs/write-inputs.ts';
import { askForFiles, type PreparedSandbox } from '../launcher/client.ts';
import { type JobProcess, type OutputHandlers, ProcessEnded } from '../launcher/job-process.ts';
import type { Report } from '../launcher/report.ts';
import { CONTROL, type Step } from '../launcher/wire.ts';
import { monotonicUs } from '../lease.ts';
import { controlsOf } from '../run/controls.ts';
import { LEASE_EXPIRED, outcomeOf, outcomeWithoutCommand, SESSION_ENDED, usageOf } from '../run/outcome.ts';
import {
  type JobChannel,
  type LauncherRun,
  type RunRequest,
  runInLauncher,
  TransferAborted,
} from '../run/run-in-launcher.ts';
import type { RunOutcome } from '../sandbox.ts';
import { deadlinesStep } from '../steps/command.ts';
import { streamSteps, userSteps } from '../steps/process.ts';
import type { FileWriters } from './file-writers.ts';

/** What the jobs of one session share. */
export interface SessionState {
  sandbox: PreparedSandbox;
  /** As the last job left it. */
  diskUsage: DiskUsage | undefined;
  /** Settles when the session's processes go on again. */
  pause: Promise<unknown> | undefined;
  /** Processes with plain streams, which were started while their jobs were being authorised. Each has its `dropsRoot`. */
  prepared: Map<JobProcess, boolean>;
  writers: FileWriters;
}

const INTERFERED: RunOutcome = outcomeWithoutCommand('failed', {
  code: 'unavailable',
  message: "the process that was moving the job's files was killed, by another of the session's or for lack of memory",
});

/** Rejects only for a fault of the sandbox. */
export async function runInSession(
  state: SessionState,
  request: RunRequest,
  output: OutputHandlers,
): Promise<LauncherRun> {
  const job = new SessionJob(state, request, output);
  try {
    return await job.perform(request);
  } catch (error) {
    if (!(error instanceof TransferAborted || state.sandbox.whole.hasEnded)) throw error;
    const result = error instanceof TransferAborted ? error.result : outcomeWithoutCommand('failed', SESSION_ENDED);
    return { ...result, files: {}, usage: { wallMs: 0, cpuMs: 0, peakMemoryBytes: 0 } };
  } finally {
    await job.close();
  }
}

const PEEK_MS = 2000;

export async function peekInSession(
  state: SessionState,
  { plan, lease }: Pick<RunRequest, 'plan' | 'lease'>,
  path: string,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const brief = { ...plan, limits: { ...plan.limits, timeoutMs: PEEK_MS } };
  const job = new SessionJob(state, { plan: brief, lease }, { stdout() {}, stderr() {} });
  try {
    const transfer = new FileTransfer(job, () => {});
    await transfer.open(path);
    let whole = Buffer.alloc(0);
    for (let piece = await transfer.read(); piece.length > 0; piece = await transfer.read()) {
      whole = Buffer.concat([whole, piece]);
      if (whole.length > maxBytes) return undefined;
    }
    return whole;
  } catch {
    return undefined;
  } finally {
    await job.close();
  }
}

type JobRequest = Pick<RunRequest, 'plan' | 'lease' | 'signal' | 'onStart'>;

class SessionJob implements JobChannel {
  readonly isInSession = true;
  readonly writeStdout = (piece: Buffer): void => this.#output.stdout(piece);
  readonly #state: SessionState;
  readonly #request: JobRequest;
  readonly #output: OutputHandlers;
  /** Aborted with a `TransferAborted`. */
  readonly #stopped = new AbortController();
  readonly #spawned: JobProcess[] = [];
  /** The process that moves files now. It becomes the command, unless that needs a terminal. */
  #mover: Promise<JobProcess> | undefined;
  /** Another process may have stopped the one that moves files, so a transfer has a deadline of its own. */
  #transferDeadline: NodeJS.Timeout | undefined;

  constructor(state: SessionState, request: JobRequest, output: OutputHandlers) {
    this.#state = state;
    this.#request = request;
    this.#output = output;
    // Each request listens, and many can be under way.
    setMaxListeners(0, this.#stopped.signal);
    request.lease.on('moved', this.#checkWanted);
    request.signal?.addEventListener('abort', this.#checkWanted);
    this.#checkWanted();
  }

  async perform(request: RunRequest): Promise<LauncherRun> {
    const { plan } = request;
    const state = this.#state;
    const port = plan.kind === 'operation' ? plan.operation.port : undefined;
    // Files may have been removed since, and a workspace that is over its quota allows no writes.
    const isOver = (state.diskUsage?.bytes ?? 0) > (plan.quotaBytes ?? Infinity);
    const diskUsage = isOver ? undefined : state.diskUsage;
    const done =
      port === undefined
        ? await runInLauncher(this, { ...request, diskUsage, writeInTurn: this.#writeInTurn })
        : await this.#connect(port);
    state.diskUsage = done.diskUsage ?? state.diskUsage;
    return done.outcome === 'cancelled' && this.#stopped.signal.aborted
      ? { ...done, ...this.#stopped.signal.reason.result, signal: done.signal }
      : done;
  }

  async sendRequest(request: Step | Buffer): Promise<Buffer> {
    const { plan } = this.#request;
    const { whole } = this.#state.sandbox;
    this.#transferDeadline ??= setTimeout(() => this.#stop(outcomeWithoutCommand('timed_out')), plan.limits.timeoutMs);
    const isForInit = !Buffer.isBuffer(request) && request[0] === 'measure';
    if (!isForInit) this.#mover ??= this.#spawn(plan.pty ? [] : streamSteps(plan));
    const process = (!isForInit && (await this.#mover)) || whole;
    try {
      if (whole.hasEnded) throw new ProcessEnded();
      return await unlessAborted(askForFiles(process, request), this.#stopped.signal);
    } catch (error) {
      if (!(error instanceof ProcessEnded)) throw error;
      const report = await process.reported.catch(() => undefined);
      const hasSessionEnded = whole.hasEnded || report?.reason === 'session';
      throw new TransferAborted(hasSessionEnded ? outcomeWithoutCommand('failed', SESSION_ENDED) : INTERFERED);
    }
  }

  async run(steps: Step[]): Promise<Report> {
    const { plan } = this.#request;
    clearTimeout(this.#transferDeadline);
    this.#transferDeadline = undefined;
    // A file that is still open for writing could not be executed.
    if (plan.pty && this.#mover) await this.#stopAndWait(await this.#mover);
    const process = await ((!plan.pty && this.#mover) || this.#spawn(streamSteps(plan)));
    this.#mover = undefined;
    await this.#whenMayStart();
    process.tell(CONTROL.run, steps);
    return this.#follow(process);
  }

  /** A file that a process still has open for writing could not be executed by the next job. */
  async close(): Promise<void> {
    clearTimeout(this.#transferDeadline);
    this.#request.lease.off('moved', this.#checkWanted);
    this.#request.signal?.removeEventListener('abort', this.#checkWanted);
    await Promise.allSettled(this.#spawned.map((process) => this.#stopAndWait(process)));
  }

  async #connect(port: number): Promise<LauncherRun> {
    const { plan } = this.#request;
    const process = await this.#spawn([['connect', port], deadlinesStep({ ...plan.limits, graceMs: 0 })]);
    const report = await this.#follow(process);
    return { ...outcomeOf(report, plan, 0, true), files: {}, usage: usageOf(report) };
  }

  #follow(process: JobProcess): Promise<Report> {
    const { plan, onStart } = this.#request;
    process.sendOutputTo(this.#output);
    onStart?.(controlsOf(process, plan.pty !== undefined));
    return this.#state.sandbox.watched(process.reported, plan.limits.timeoutMs + plan.limits.graceMs);
  }

  async #spawn(steps: Step[]): Promise<JobProcess> {
    // No await may come between the last look and the spawn, or a pause could begin there.
    while (this.#state.pause) await this.#whenMayStart();
    this.#stopped.signal.throwIfAborted();
    const { sandbox, prepared } = this.#state;
    const { dropsRoot = false } = this.#request.plan;
    const [ready] =
      [...prepared].find(([each, drops]) => steps.length === 0 && !each.hasEnded && drops === dropsRoot) ?? [];
    const process = ready ?? sandbox.spawn([...steps, ...userSteps(dropsRoot)]);
    prepared.delete(process);
    this.#spawned.push(process);
    return process;
  }

  async #whenMayStart(): Promise<void> {
    const { pause } = this.#state;
    if (pause) await unlessAborted(pause, this.#stopped.signal);
    this.#stopped.signal.throwIfAborted();
  }

  async #stopAndWait(process: JobProcess): Promise<void> {
    process.stop();
    if (!process.hasEnded) await this.#state.sandbox.watched(process.reported, 0);
  }

  readonly #writeInTurn: WriteInTurn = (transfer, file, write) => {
    const { plan } = this.#request;
    const { writeId, appendAt } = plan.kind === 'operation' ? plan.operation : {};
    return this.#state.writers.write({ transfer, writeId, appendAt, signal: this.#stopped.signal }, file, () =>
      write().catch(async (error: unknown) => {
        // A piece may still be on its way, and must not land in the next writer's turn.
        await this.close();
        throw error;
      }),
    );
  };

  readonly #checkWanted = (): void => {
    const { signal, lease } = this.#request;
    if (signal?.aborted) this.#stop(outcomeWithoutCommand('cancelled'));
    else if (lease.endsAtUs <= monotonicUs()) this.#stop(outcomeWithoutCommand('worker_lost', LEASE_EXPIRED));
  };

  #stop(result: RunOutcome): void {
    this.#stopped.abort(new TransferAborted(result));
    for (const process of this.#spawned) process.stop();
  }
}
