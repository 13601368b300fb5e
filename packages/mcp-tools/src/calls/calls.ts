// A conversation's calls, from a tool's arguments to its answer.
import { randomUUID } from 'node:crypto';
import { checkAgainstToken } from '@execfleet/policy/tokens';
import {
  ExecfleetError,
  emptyResult,
  isExecfleetError,
  type JobInput,
  messageOf,
  parseJob,
  type Result,
} from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import type { JobHandle, Session, SubmitOptions } from '@execfleet/sdk';
import { refusalResult } from '@execfleet/sdk/internal';
import type { CallToolResult } from '@modelcontextprotocol/server';
import { adviceOn, adviceOnOverdue } from '../answers/advice.ts';
import { answerWith } from '../answers/answer.ts';
import { withCharts } from '../answers/charts.ts';
import { answerWhileRunning } from '../tools/read-output.ts';
import { type Call, failure, type WorkspaceTool } from '../tools/tool.ts';
import {
  ANSWER_AFTER_MS,
  BACKGROUND_AFTER_MS,
  CANCEL_AFTER_MS,
  CLIENT_TIMEOUT_MS,
  DEFAULT_TIMEOUT_MS,
} from './call-times.ts';
import { type Entry, enterSession, type Fleet, isOwnLimit } from './enter-session.ts';
import { cancelIfNoWorker, NO_WORKER } from './no-worker.ts';
import { type Notify, reportOutput } from './progress.ts';

export interface CallsConfig extends Fleet {
  tools: WorkspaceTool[];
  warn(message: string): void;
}

/** A call that is under way. */
interface PendingCall {
  /** The client's cancel. */
  signal: AbortSignal;
  notify: Notify | undefined;
  /** Cancels the job, for the client or for lack of time. */
  stop: AbortController;
  entry?: Entry;
  job?: JobHandle;
  hadNoWorker?: boolean;
}

const CONTEXT = 'mcp';

export class Calls {
  readonly #config: CallsConfig;

  constructor(config: CallsConfig) {
    this.#config = config;
  }

  async answer(tool: WorkspaceTool, input: unknown, signal: AbortSignal, notify?: Notify): Promise<CallToolResult> {
    let call: Call;
    try {
      call = tool.prepare(input);
    } catch (error) {
      return this.explain(refusalResult(error, undefined));
    }
    const pending: PendingCall = { signal, notify, stop: new AbortController() };
    const stop = (): void => pending.stop.abort();
    if (signal.aborted) stop();
    signal.addEventListener('abort', stop);
    const answering = this.#config.conversation
      .inTurn(pending.stop.signal, () => this.#execute(call, pending))
      .then(
        (answer) =>
          answer ??
          this.explain(emptyResult(randomUUID(), 'cancelled', null, {}), call, adviceOnOverdue({ attempt: 0 })),
      )
      // A command in the background outlives its call.
      .finally(() => signal.removeEventListener('abort', stop));
    if ((call.timeoutMs ?? 0) > CLIENT_TIMEOUT_MS && !call.background) return answering;

    const cancelTimer = setTimeout(stop, CANCEL_AFTER_MS).unref();
    const answer = await waitAtMost(answering, ANSWER_AFTER_MS).finally(() => clearTimeout(cancelTimer));
    return answer ?? unknownOutcome(`${ANSWER_AFTER_MS / 1000} s have passed`, pending.job);
  }

  explain(result: Result, call?: Call, first?: string, notice?: string): CallToolResult {
    const advice = [first, ...adviceOn(result, this.#config.tools, this.#config.claims)];
    return answerWith(result, call, advice.filter(Boolean).join('\n') || undefined, notice || undefined);
  }

  async #execute(call: Call, pending: PendingCall): Promise<CallToolResult> {
    try {
      const job = await this.#submit(call, pending);
      if ('outcome' in job) return await this.#conclude(job, call, pending);
      const result = await this.#follow(job, call, pending);
      return await (result ? this.#conclude(result, call, pending) : answerWhileRunning(job, pending.entry?.notice));
    } catch (error) {
      // A cancelled call gets no answer.
      if (pending.job && pending.signal.aborted)
        this.#config.warn(`job ${pending.job.id} may still be running: ${messageOf(error)}`);
      if (!isExecfleetError(error) && !pending.stop.signal.aborted) throw error;
      return unknownOutcome(messageOf(error), pending.job);
    }
  }

  /** Gives a result if the job was refused. Throws if nobody knows whether it will run. */
  async #submit(call: Call, pending: PendingCall): Promise<JobHandle | Result> {
    const { client, claims, conversation } = this.#config;
    const { notify, stop } = pending;
    const isCommand = !call.job.operation;
    const timeoutMs = call.timeoutMs ?? (call.background ? 'max' : { atMost: DEFAULT_TIMEOUT_MS });
    const job: JobInput = isCommand ? { ...call.job, limits: { ...call.job.limits, timeoutMs } } : call.job;
    const alone = { ...(isCommand && conversation.settings), ...job, workspace: conversation.workspace };
    const options = { signal: stop.signal, live: isCommand && Boolean(notify ?? call.background) };
    conversation.submitted++;
    try {
      if (isCommand && claims) checkAgainstToken(parseJob(alone), claims);
      // The workspace's files need no session, and so can be reached when that is lost or refused.
      if (isCommand || leavesWorkspace(job)) pending.entry = await enterSession(this.#config, job, stop.signal);
      const { session, denial, whyNone } = pending.entry ?? {};
      if (denial) return denial;
      if (!session && call.background)
        throw new ExecfleetError('invalid_args', `background needs a session, and there is none: ${whyNone}`);
      pending.job = await (session ? this.#submitIn(session, job, call, options) : client.submit(alone, options));
    } catch (error) {
      if (!isExecfleetError(error) || error.code === 'unavailable' || error.code === 'not_found') throw error;
      conversation.submitted--;
      return refusalResult(error, undefined);
    }
    if (isCommand) conversation.remember(pending.job.id);
    return pending.job;
  }

  async #submitIn(session: Session, job: JobInput, { background }: Call, options: SubmitOptions): Promise<JobHandle> {
    if (job.operation) return session.submit(job, options);
    const limits = Object.fromEntries(Object.entries(job.limits ?? {}).filter(([name]) => isOwnLimit(name)));
    const inside = { ...job, limits, context: CONTEXT, metadata: { mcp: this.#config.conversation.workspace } };
    if (!background) return session.submit(inside, options);
    // Many a dev server exits when its stdin ends.
    const started = await session.submit({ ...inside, stdin: { open: true } }, options);
    // A command that has ended already, or does not read, has a result that says more than this failure would.
    if (typeof job.stdin === 'string')
      started
        .write(job.stdin)
        .then(started.endStdin)
        .catch(() => {});
    return started;
  }

  /** Undefined for a command that goes on in the background. */
  async #follow(job: JobHandle, { background }: Call, pending: PendingCall): Promise<Result | undefined> {
    const { signal, notify } = pending;
    if (background) {
      const enough = AbortSignal.timeout(BACKGROUND_AFTER_MS);
      return job
        .result({ signal: enough })
        .catch((error: unknown) => (enough.aborted ? undefined : Promise.reject(error)));
    }
    // The result has the output too, so a stream that fails must not fail the call.
    const reporting = notify && reportOutput(job.output({ signal }), notify).catch(() => {});
    const ended = new AbortController();
    const givingUp = cancelIfNoWorker(this.#config.client, job, ended.signal);
    const result = await job.result().finally(() => ended.abort());
    await reporting;
    pending.hadNoWorker = result.outcome === 'cancelled' && (await givingUp);
    return result;
  }

  async #conclude(result: Result, call: Call, pending: PendingCall): Promise<CallToolResult> {
    const { signal, stop, entry } = pending;
    if (result.error?.code === 'session_lost') this.#config.conversation.session = undefined;
    if (result.ok && call.next) {
      try {
        return this.#execute(call.next(result), pending);
      } catch (error) {
        return this.explain(refusalResult(error, undefined));
      }
    }
    const isCancelled = result.outcome === 'cancelled' && !signal.aborted;
    if (isCancelled && pending.hadNoWorker) return answerWith(result, call, NO_WORKER);
    const overdue = isCancelled && stop.signal.aborted ? adviceOnOverdue(result) : undefined;
    const ranAlone = entry?.whyNone && result.attempt > 0 && result.outcome !== 'denied';
    const alone =
      ranAlone && `This call had a sandbox of its own, so only its files last. There is no session: ${entry.whyNone}.`;
    const answer = this.explain(result, call, overdue, [entry?.notice, alone].filter(Boolean).join('\n'));
    return entry?.session && call.job.python !== undefined ? withCharts(answer, result, entry.session) : answer;
  }
}

function leavesWorkspace({ operation, files = {} }: JobInput): boolean {
  return [operation?.path, ...Object.keys(files)].some((path) => path?.startsWith('/'));
}

/** An answer without a result, because the job may still run. */
function unknownOutcome(reason: string, job: JobHandle | undefined): CallToolResult {
  const doubt = job ? `Job ${job.id} may have run, or may yet.` : 'The call may or may not have been queued.';
  return failure(`the fleet gave no answer: ${reason}\n${doubt}`);
}
