import { ExecfleetError, isExecfleetError } from '@execfleet/protocol';
import { startPeriodicTask } from '@execfleet/runtime';
import type { FastifyReply } from 'fastify';
import { type AuthContext, callerOf, revalidateToken } from '../http/auth.ts';
import { abortOnClose } from '../http/close-signal.ts';
import type { Budget, Share } from './budget.ts';

/** Following a stream takes a Redis connection, and following a job's output does not, so their limits differ. */
const MAX_OPEN_PER_SUBJECT = { streams: 16, outputs: 1024 };
const RECHECK_MS = 1000;

export type StreamKind = keyof typeof MAX_OPEN_PER_SUBJECT;

/** The responses that stay open for as long as their clients like. */
export class OpenStreams {
  readonly #counts = { streams: new Map<string, number>(), outputs: new Map<string, number>() };

  /** `send` is stopped when the client goes, when its token expires or is revoked, and by `until`. */
  async hold(
    context: AuthContext & { budgets: { streams: Budget } },
    reply: FastifyReply,
    { kind, until }: { kind: StreamKind; until: AbortSignal },
    send: (stopped: AbortSignal, share: Share) => Promise<void>,
  ): Promise<void> {
    const caller = callerOf(reply.request);
    const { sub } = caller.claims;
    const streams = this.#counts[kind];
    const open = streams.get(sub) ?? 0;
    if (open >= MAX_OPEN_PER_SUBJECT[kind])
      throw new ExecfleetError('queue_full', `a subject may have ${open} ${kind} open at most`);
    streams.set(sub, open + 1);

    const stop = abortOnClose(reply, until);
    const recheck = startPeriodicTask(
      RECHECK_MS,
      () => revalidateToken(context, caller),
      (error) => isExecfleetError(error, 'unauthenticated') && stop.abort(error),
    );
    try {
      await context.budgets.streams.use(sub, stop.signal, (share) => send(stop.signal, share));
    } finally {
      void recheck.stop();
      const left = (streams.get(sub) ?? 1) - 1;
      if (left === 0) streams.delete(sub);
      else streams.set(sub, left);
    }
  }
}
