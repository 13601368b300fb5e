import type { Runner } from '@execfleet/dialects';
import { isJwt, type Policy, type TokenVerifier } from '@execfleet/policy';
import {
  type Claims,
  ExecfleetError,
  type JobStatus,
  type Parcel,
  parseParcel,
  type Result,
  type StoredResult,
} from '@execfleet/protocol';
import { archiveOf, type FeedSources } from '@execfleet/sdk/streams';
import { noSuchJob, type Store, tokenRevoked } from '@execfleet/store';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Drain } from './drain.ts';
import { traceOf } from './tracing.ts';

/** What it takes to tell who is calling. */
export interface Access {
  store: Store;
  tokens: TokenVerifier;
}

/** What the routes of one gateway share. A reload replaces `tokens` and `policy`. */
export interface GatewayContext extends Access {
  drain: Drain;
  notaryUrl: string | undefined;
  notaryDir: string | undefined;
  notaryPublicKey: string | undefined;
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
export function authenticate(context: Access): (request: FastifyRequest) => Promise<void> {
  return async (request) => {
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    if (!token)
      throw new ExecfleetError('unauthenticated', 'send a token, as the header "Authorization: Bearer TOKEN"');
    callers.set(request, await identify(context, token));
  };
}

export async function identify({ tokens, store }: Access, token: string): Promise<Caller> {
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

export async function visibleTo({ store }: Access, caller: Caller, id: string): Promise<JobStatus<StoredResult>> {
  const status = await store.inspect(id);
  // Another subject's job looks exactly like none.
  if ((scopeOf(caller) ?? status.subject) !== status.subject) throw noSuchJob(id);
  return status;
}

export function sourcesFor({ store, notaryUrl, notaryDir }: GatewayContext, caller: Caller): FeedSources {
  const access = { notaryUrl, notaryDir, token: caller.token, scoped: scopeOf(caller) !== undefined };
  return { store, archive: () => archiveOf(store, access) };
}

export function requireOperator({ claims }: Caller, toDo: string): void {
  if (claims.roles?.includes('operator')) return;
  throw new ExecfleetError('permission_denied', `it takes a token with the operator role to ${toDo}`);
}

/** Aborts when the response is done, when the client has gone, or with `sooner`. */
export function untilClosed(reply: FastifyReply, sooner: AbortSignal): AbortController {
  const controller = new AbortController();
  // A response that waits behind another on its connection hears nothing when that closes.
  const { socket } = reply.request.raw;
  function abort(): void {
    socket.off('close', abort);
    sooner.removeEventListener('abort', abort);
    controller.abort(sooner.reason ?? new ExecfleetError('unavailable', 'the connection was closed'));
  }
  socket.setMaxListeners(0).once('close', abort);
  reply.raw.once('close', abort);
  sooner.addEventListener('abort', abort);
  if (socket.destroyed || sooner.aborted) abort();
  return controller;
}

/** Submits a job as the caller, and waits for as long as the caller does. */
export async function runAs(
  { store, drain }: GatewayContext,
  caller: Caller,
  reply: FastifyReply,
  parcel: Parcel,
): Promise<Result> {
  const id = await store.admit({ ...parcel, ...caller }, { trace: traceOf(reply.request) });
  reply.header('x-job-id', id);
  reply.log.info({ jobId: id, subject: caller.claims.sub }, 'job accepted');
  const { signal } = untilClosed(reply, drain.givingUp);
  return store.awaitResult(id, { subject: caller.claims.sub, signal }).catch((error: unknown) => {
    if (!drain.givingUp.aborted) throw error;
    throw new ExecfleetError(
      'unavailable',
      `the gateway has stopped, but job ${id} goes on; ask another for its result`,
    );
  });
}

/** For the other formats. Judging their jobs is left to the worker, so that every refusal is audited. */
export function runnerFor(context: GatewayContext, caller: Caller, reply: FastifyReply): Runner {
  return { run: async (written) => runAs(context, caller, reply, parseParcel(written)) };
}
