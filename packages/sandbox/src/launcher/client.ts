import type { Lease } from '../lease.ts';
import { JobProcess, PendingRequests, ProcessEnded } from './job-process.ts';
import type { Launcher, LauncherHandlers } from './process.ts';
import type { Report } from './report.ts';
import { CONTROL, EVENT, type Step, WHOLE_SANDBOX } from './wire.ts';

/** Past the job's own timeout by this much, the sandbox itself is taken to be stuck. */
const OVERDUE_MS = 30_000;
const KILL_DELAY_MS = 5000;

const CLOSED = 'it was closed while the job ran';

export interface WholeRun {
  steps: Step[];
  /** The longest that it can take by its own deadlines. */
  expectedMs: number;
  lease: Lease;
  signal: AbortSignal | undefined;
}

/** One sandbox that a launcher has prepared. */
export interface PreparedSandbox {
  /** The plain job, or the session itself. */
  whole: JobProcess;
  /** Asks init. Rejects if the launcher fails or ends before it has answered. */
  sendRequest(request: Step | Buffer): Promise<Buffer>;
  run(run: WholeRun): Promise<Report>;
  /** Adds a job to a running session. */
  spawn(steps: Step[]): JobProcess;
  /** Ends the launcher, and the sandbox with it, unless `work` settles in about the expected time. */
  watched<Value>(work: Promise<Value>, expectedMs: number): Promise<Value>;
}

/** Sends requests to one launcher, and passes each of its events to the job that it is about. */
export class LauncherClient {
  readonly #launcher: Launcher;
  readonly #pending = new PendingRequests();
  readonly #processes = new Map<number, JobProcess>();
  #lastProcess = WHOLE_SANDBOX;
  #failure: Error | undefined;

  /** `ended` resolves once the launcher, and all that it made, has gone. */
  constructor(launcher: Launcher, ended: Promise<string>) {
    this.#launcher = launcher;
    void ended.then((reason) => {
      this.#failure = new Error(reason || CLOSED);
      for (const process of this.#processes.values()) process.end(this.#failure);
    });
  }

  /** Calls `use` with the sandbox that has been prepared, and ends the sandbox afterwards. */
  async withSandbox<Value>(
    listening: LauncherHandlers['listening'],
    use: (sandbox: PreparedSandbox) => Promise<Value>,
  ): Promise<Value> {
    const launcher = this.#launcher;
    const whole = this.#add(WHOLE_SANDBOX);
    launcher.setHandlers({
      listening,
      event: (header, body) => {
        if (header.type === EVENT.reply) return this.#pending.answer(header.request, body);
        this.#processes.get(header.process)?.receive(header, body);
        if (header.type === EVENT.report && header.process !== WHOLE_SANDBOX) this.#processes.delete(header.process);
      },
    });
    let lingers = true;
    try {
      return await use({
        whole,
        watched: (work, expectedMs) => this.#watched(work, expectedMs),
        sendRequest: (request) => this.#watched(askForFiles(whole, request), 0),
        run: async (run) => {
          const report = await this.#run(whole, run);
          lingers = run.steps.some(([op]) => op === 'linger');
          return report;
        },
        spawn: (steps) => {
          const process = this.#add(++this.#lastProcess);
          if (whole.hasEnded) process.end(new ProcessEnded());
          process.tell(CONTROL.spawn, steps);
          return process;
        },
      });
    } finally {
      launcher.setHandlers(undefined);
      // Those that were spawned too late for init to hear of them.
      for (const process of this.#processes.values()) if (!process.hasEnded) process.end(new ProcessEnded());
      this.#processes.clear();
      if (lingers) launcher.send(CONTROL.done);
    }
  }

  #add(id: number): JobProcess {
    const process = new JobProcess(id, this.#launcher, this.#pending);
    if (this.#failure) process.end(this.#failure);
    this.#processes.set(id, process);
    return process;
  }

  async #run(whole: JobProcess, { steps, expectedMs, lease, signal }: WholeRun): Promise<Report> {
    const leaseStep = (): Step => ['lease', Math.max(lease.endsAtUs + this.#launcher.clockOffsetUs, 0)];
    // A lease that has run out keeps the command from starting at all.
    whole.tell(CONTROL.run, [...steps, leaseStep()]);

    const renew = (): void => whole.tell(CONTROL.lease, [leaseStep()]);
    const stop = (): void => whole.stop();
    lease.on('moved', renew);
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    try {
      return await this.#watched(whole.reported, expectedMs);
    } finally {
      lease.off('moved', renew);
      signal?.removeEventListener('abort', stop);
    }
  }

  #watched<Value>(work: Promise<Value>, expectedMs: number): Promise<Value> {
    // The kill comes after a second timer, so that a worker that was itself frozen can first read a reply that is
    // waiting.
    let watchdog = setTimeout(() => {
      watchdog = setTimeout(this.#launcher.kill, KILL_DELAY_MS);
    }, expectedMs + OVERDUE_MS);
    return work.finally(() => clearTimeout(watchdog));
  }
}

export function askForFiles(process: JobProcess, request: Step | Buffer): Promise<Buffer> {
  return process.ask(...fileMessage(request));
}

export function fileMessage(request: Step | Buffer): [type: number, body: Step[] | Buffer] {
  return Buffer.isBuffer(request) ? [CONTROL.data, request] : [CONTROL.request, [request]];
}
