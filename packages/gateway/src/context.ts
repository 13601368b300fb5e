import type { Runner } from '@execfleet/dialects';
import { isJwt, type Policy, type TokenVerifier } from '@execfleet/policy';
import { type Claims, ExecfleetError, type Job, parseJob, type Result } from '@execfleet/protocol';
import { type Store, tokenRevoked } from '@execfleet/store';
import type { FastifyReply, FastifyRequest } from 'fastify';

/** What the routes of one gateway share. A reload replaces `tokens` and `policy`. */
export interface GatewayContext {
  store: Store;
  tokens: TokenVerifier;
  policy: Policy | undefined;
  tools: readonly string[];
  executeTimeoutMs: number | undefined;
  /** True if Redis has taken a write of late. */
  isWriting(): boolean;
}

export interface Caller {
  token: string;
  claims: Claims;
}

const callers = new WeakMap<FastifyRequest, Caller>();

/** A hook that runs before the body is read, so a stranger cannot make the gateway hold one. */
export function authenticate(context: GatewayContext): (request: FastifyRequest) => Promise<void> {
  return async (request) => {
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    if (!token)
      throw new ExecfleetError('unauthenticated', 'send a token, as the header "Authorization: Bearer TOKEN"');
    callers.set(request, await identify(context, token));
  };
}

export async function identify({ tokens, store }: GatewayContext, token: string): Promise<Caller> {
  const claims = await tokens.verify(token);
  if (await store.isRevoked(claims.jti)) throw tokenRevoked();
  return { token, claims };
}

/** For a caller that stays. The verifier of an opaque token is not asked again each time. */
export async function checkStillGood({ tokens, store }: GatewayContext, { token, claims }: Caller): Promise<void> {
  if (claims.exp * 1000 <= Date.now()) throw new ExecfleetError('unauthenticated', 'the token has expired');
  if (isJwt(token)) await tokens.verify(token);
  if (await store.isRevoked(claims.jti)) throw tokenRevoked();
}

export function callerOf(request: FastifyRequest): Caller {
  const caller = callers.get(request);
  if (!caller) throw new Error('the route has no authenticate hook');
  return caller;
}

/** The one subject whose jobs the caller may see, or undefined for a role that sees them all. */
export function scopeOf({ claims }: Caller): string | undefined {
  return claims.roles?.length ? undefined : claims.sub;
}

export function requireOperator({ claims }: Caller, toDo: string): void {
  if (claims.roles?.includes('operator')) return;
  throw new ExecfleetError('permission_denied', `it takes a token with the operator role to ${toDo}`);
}

/** Aborts when the response is done or the client has gone. */
export function untilClosed(reply: FastifyReply): AbortSignal {
  const controller = new AbortController();
  // A response that waits behind another on its connection hears nothing when that closes.
  const { socket } = reply.request.raw;
  function abort(): void {
    socket.off('close', abort);
    controller.abort(new ExecfleetError('unavailable', 'the connection was closed'));
  }
  socket.setMaxListeners(0).once('close', abort);
  reply.raw.once('close', abort);
  if (socket.destroyed) abort();
  return controller.signal;
}

/** Submits a job as the caller, and waits for as long as the caller does. */
export async function runAs({ store }: GatewayContext, caller: Caller, reply: FastifyReply, job: Job): Promise<Result> {
  const id = await store.admit({ job, ...caller });
  reply.header('x-job-id', id);
  reply.log.info({ jobId: id, subject: caller.claims.sub }, 'job accepted');
  return store.awaitResult(id, { subject: caller.claims.sub, signal: untilClosed(reply) });
}

/** For the other formats. Judging their jobs is left to the worker, so that every refusal is audited. */
export function runnerFor(context: GatewayContext, caller: Caller, reply: FastifyReply): Runner {
  return { run: async (written) => runAs(context, caller, reply, parseJob(written)) };
}
