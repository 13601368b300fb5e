import type { CommandPlan } from '@execfleet/protocol';
import type { DiskUsage } from '../files/disk-usage.ts';
import type { SendRequest } from '../files/file-transfer.ts';
import type { Lease } from '../lease.ts';
import { type Report, reportSchema } from '../run/outcome.ts';
import { commandSteps } from '../steps/command.ts';
import type { Launcher, LauncherHandlers } from './process.ts';
import { CONTROL, type Step } from './wire.ts';

/** Past the job's own timeout by this much, the sandbox itself is taken to be stuck. */
const OVERDUE_MS = 30_000;
const KILL_DELAY_MS = 5000;

const CLOSED = 'it was closed while the job ran';

/** One sandbox, which takes one request at a time. */
export interface Session {
  sendRequest: SendRequest;
  /** `used` is what a persistent workspace holds. */
  run(plan: CommandPlan, used: DiskUsage | undefined, lease: Lease, signal: AbortSignal | undefined): Promise<Report>;
}

/** Sends requests to one launcher, and awaits its replies. */
export class LauncherClient {
  readonly #launcher: Launcher;
  #awaited: { resolve(body: Buffer): void; reject(error: Error): void } | undefined;
  #failure: Error | undefined;

  /** `ended` resolves once the launcher, and all that it made, has gone. */
  constructor(launcher: Launcher, ended: Promise<string>) {
    this.#launcher = launcher;
    void ended.then((reason) => {
      this.#failure = new Error(reason || CLOSED);
      this.#awaited?.reject(this.#failure);
    });
  }

  /** Calls `use` with the sandbox that has been prepared, and ends the sandbox afterwards. */
  async withSession<Value>(
    handlers: Omit<LauncherHandlers, 'answer'>,
    use: (session: Session) => Promise<Value>,
  ): Promise<Value> {
    const launcher = this.#launcher;
    launcher.setHandlers({ ...handlers, answer: (body) => this.#awaited?.resolve(body) });
    let hasEnded = false;
    try {
      return await use({
        sendRequest: (request) =>
          Buffer.isBuffer(request)
            ? this.#exchange(CONTROL.data, request, 0)
            : this.#exchange(CONTROL.request, [request], 0),
        run: async (command, used, lease, signal) => {
          const report = await this.#run(command, used, lease, signal);
          hasEnded = !command.collect;
          return report;
        },
      });
    } finally {
      launcher.setHandlers(undefined);
      if (!hasEnded) launcher.send(CONTROL.done);
    }
  }

  async #run(
    plan: CommandPlan,
    used: DiskUsage | undefined,
    lease: Lease,
    signal: AbortSignal | undefined,
  ): Promise<Report> {
    const launcher = this.#launcher;
    const leaseStep = (): Step => ['lease', Math.max(lease.endsAtUs + launcher.clockOffsetUs, 0)];
    // A lease that has run out keeps the command from starting at all.
    const steps: Step[] = [...commandSteps(plan, used), leaseStep()];
    const reported = this.#exchange(CONTROL.run, steps, plan.limits.timeoutMs + plan.limits.graceMs);

    const renew = (): void => launcher.send(CONTROL.lease, [leaseStep()]);
    const stop = (): void => launcher.send(CONTROL.stop);
    lease.on('moved', renew);
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    try {
      return reportSchema.parse(JSON.parse(String(await reported)));
    } finally {
      lease.off('moved', renew);
      signal?.removeEventListener('abort', stop);
    }
  }

  /** Rejects if the launcher fails or ends before it has answered. */
  async #exchange(type: number, body: Step[] | Buffer, expectedMs: number): Promise<Buffer> {
    if (this.#failure) throw this.#failure;
    this.#launcher.send(type, body);
    // The kill comes after a second timer, so that a worker that was itself frozen can first read a reply that is
    // waiting.
    let watchdog = setTimeout(() => {
      watchdog = setTimeout(this.#launcher.kill, KILL_DELAY_MS);
    }, expectedMs + OVERDUE_MS);
    try {
      return await new Promise<Buffer>((resolve, reject) => {
        this.#awaited = { resolve, reject };
      });
    } finally {
      clearTimeout(watchdog);
      this.#awaited = undefined;
    }
  }
}
