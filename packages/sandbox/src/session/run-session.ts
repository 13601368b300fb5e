import {
  type CommandPlan,
  ExecfleetError,
  type Isolation,
  MIB,
  type OperationPlan,
  type SessionPlan,
} from '@execfleet/protocol';
import { type DiskUsage, measured } from '../disk/disk-usage.ts';
import { FileTransfer } from '../files/file-transfer.ts';
import type { PreparedSandbox } from '../launcher/client.ts';
import { inspect } from '../launcher/inspect.ts';
import { ProcessEnded } from '../launcher/job-process.ts';
import { CONTROL, type Step } from '../launcher/wire.ts';
import type { Lease } from '../lease.ts';
import { limitsHitIn } from '../run/limits-hit.ts';
import { outcomeOf, SESSION_ENDED, usageOf } from '../run/outcome.ts';
import type { LauncherRun, RunRequest } from '../run/run-in-launcher.ts';
import { runPlan } from '../run/run-plan.ts';
import type { OpenSession, Resolver, Run, RunHooks } from '../sandbox.ts';
import { deadlinesStep } from '../steps/command.ts';
import { userSteps } from '../steps/process.ts';
import { FileWriters } from './file-writers.ts';
import { liveView } from './live-view.ts';
import { peekInSession, runInSession, type SessionState } from './run-in-session.ts';

/** Files take a few more blocks once they are written out, which must not end a session that was opened to remove them. */
const SETTLING_BYTES = MIB;

/** Keeps a prepared sandbox open until it is stopped. Rejects only for a fault of the sandbox. */
export async function runSession(
  sandbox: PreparedSandbox,
  request: RunRequest & { plan: SessionPlan },
  isolation: Isolation,
): Promise<LauncherRun> {
  const { plan, lease, signal } = request;
  // Any answer shows that the sandbox has been built.
  await sandbox.sendRequest(['stat', '.']);
  const measure = async (): Promise<DiskUsage> => measured(await new FileTransfer(sandbox, () => {}).measure());
  const before = plan.quotaBytes === undefined ? undefined : (request.diskUsage ?? (await measure()));
  const { bytes: foundBytes = 0 } = before ?? {};
  const usedBytes = foundBytes + (foundBytes > (plan.quotaBytes ?? Infinity) ? SETTLING_BYTES : 0);

  const steps: Step[] = [deadlinesStep(plan.limits), ['used', usedBytes]];
  const reported = sandbox.run({ steps, expectedMs: plan.limits.timeoutMs + plan.limits.graceMs, lease, signal });
  request.onOpen?.(new Session(sandbox, plan, isolation, before));
  const report = await reported;

  const result = outcomeOf(report, plan, usedBytes);
  const limitsHit = limitsHitIn(report, plan, result.outcome, usedBytes);
  const { workspaceBytes: bytes, workspaceEntries: entries } = report;
  return {
    ...result,
    limitsHit: limitsHit.length > 0 ? limitsHit : undefined,
    files: {},
    usage: usageOf(report),
    diskUsage: bytes < 0 ? undefined : measured({ bytes, entries }),
  };
}

class Session implements OpenSession {
  readonly #state: SessionState;
  readonly #plan: SessionPlan;
  readonly #isolation: Isolation;

  constructor(sandbox: PreparedSandbox, plan: SessionPlan, isolation: Isolation, diskUsage: DiskUsage | undefined) {
    this.#state = { sandbox, diskUsage, pause: undefined, prepared: new Map(), writers: new FileWriters() };
    this.#plan = plan;
    this.#isolation = isolation;
  }

  resolverOver(opened: Resolver): ReturnType<OpenSession['resolverOver']> {
    const lstat = (path: string) => inspect((step) => this.#askInit(step), path);
    return {
      host: opened.host,
      resolve: (lookup) => opened.resolve(lookup, (view) => liveView(view, this.#plan, lstat)),
    };
  }

  run(plan: CommandPlan | OperationPlan, lease: Lease, hooks: RunHooks): Promise<Run> {
    // The session's own listeners serve all its jobs.
    const inside = { ...plan, egress: undefined, dockerSocket: undefined };
    const isolation = plan.dropsRoot ? { ...this.#isolation, user: undefined } : this.#isolation;
    return runPlan(
      async (request, io) => ({ ...(await runInSession(this.#state, request, io)), isolation }),
      inside,
      lease,
      hooks,
    );
  }

  prepare(asOrdinaryUser: boolean): () => void {
    const { sandbox, pause, prepared } = this.#state;
    if (pause || sandbox.whole.hasEnded) return () => {};
    const dropsRoot = asOrdinaryUser && this.#plan.isRoot === true;
    const process = sandbox.spawn(userSteps(dropsRoot));
    prepared.set(process, dropsRoot);
    return () => prepared.delete(process) && process.stop();
  }

  peek(plan: CommandPlan, lease: Lease, path: string, maxBytes: number): Promise<Buffer | undefined> {
    return peekInSession(this.#state, { plan, lease }, path, maxBytes);
  }

  async whilePaused<Value>(work: (check: () => Promise<void>) => Promise<Value>): Promise<Value> {
    const state = this.#state;
    while (state.pause) await state.pause;
    const paused = this.#pause('pause')
      .then(() => work(() => this.#pause('check-pause')))
      .finally(() => {
        state.sandbox.whole.tell(CONTROL.adjust, [['resume']]);
        state.pause = undefined;
      });
    state.pause = paused.catch(() => {});
    return paused;
  }

  async #pause(step: 'pause' | 'check-pause'): Promise<void> {
    const { whole } = this.#state.sandbox;
    // A session that has ended has no process left to pause.
    const reply = await whole.ask(CONTROL.adjust, [[step]]).catch(() => undefined);
    if (!reply?.readUInt32LE(0)) return;
    throw new ExecfleetError('unavailable', "the session's processes could not all be kept paused; try again");
  }

  async #askInit(step: Step | Buffer): Promise<Buffer> {
    const { sandbox } = this.#state;
    try {
      if (sandbox.whole.hasEnded) throw new ProcessEnded();
      return await sandbox.sendRequest(step);
    } catch {
      throw new ExecfleetError(SESSION_ENDED.code, SESSION_ENDED.message, { field: 'session' });
    }
  }
}
