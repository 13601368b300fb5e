// Who is calling, and what that caller may see.
import { isJwt, type TokenVerifier } from '@execfleet/policy';
import { type Claims, ExecfleetError } from '@execfleet/protocol';
import { noSuchJob, type Peek, type Store, tokenRevoked } from '@execfleet/store';
import type { FastifyRequest } from 'fastify';

/** What is needed to authenticate a request. */
export interface AuthContext {
  store: Store;
  tokens: TokenVerifier;
}

export interface Caller {
  token: string;
  claims: Claims;
}

const callers = new WeakMap<FastifyRequest, Caller>();

/** A hook that runs before the body is read, so an unauthenticated client cannot make the gateway buffer one. */
export function authenticate(context: AuthContext): (request: FastifyRequest) => Promise<void> {
  return async (request) => {
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    if (!token)
      throw new ExecfleetError('unauthenticated', 'send a token, as the header "Authorization: Bearer TOKEN"');
    await identify(context, request, token);
  };
}

export async function identify(context: AuthContext, request: FastifyRequest, token: string): Promise<Caller> {
  const caller = await callerWith(context, token);
  callers.set(request, caller);
  return caller;
}

export async function callerWith({ tokens, store }: AuthContext, token: string): Promise<Caller> {
  const claims = await tokens.verify(token);
  if (await store.isRevoked(claims.jti)) throw tokenRevoked();
  return { token, claims };
}

/** Rechecks the token of a long-lived request. An opaque token's remote verifier is not asked again. */
export async function revalidateToken({ tokens, store }: AuthContext, { token, claims }: Caller): Promise<void> {
  if (claims.exp * 1000 <= Date.now()) throw new ExecfleetError('unauthenticated', 'the token has expired');
  if (isJwt(token)) await tokens.verify(token);
  if (await store.isRevoked(claims.jti)) throw tokenRevoked();
}

export function isIdentified(request: FastifyRequest): boolean {
  return callers.has(request);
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

export async function peekVisibleJob({ store }: AuthContext, caller: Caller, id: string): Promise<Peek> {
  const status = await store.peek(id);
  // Another subject's job is reported as missing, so that its existence does not leak.
  if ((scopeOf(caller) ?? status.subject) !== status.subject) throw noSuchJob(id);
  return status;
}

/** The subject that a query names, if the caller may see it, or else the caller's own. */
export function visibleSubject(caller: Caller, named = caller.claims.sub): string {
  if ((scopeOf(caller) ?? named) === named) return named;
  throw new ExecfleetError(
    'permission_denied',
    'it takes a token with the auditor or operator role to name another subject',
  );
}

/** The one subject that a list is of, or undefined for a list of every subject. */
export function listedSubject(
  caller: Caller,
  { subject, own }: { subject?: string; own?: boolean },
): string | undefined {
  return own || subject !== undefined ? visibleSubject(caller, subject) : scopeOf(caller);
}

export function requireOperator({ claims }: Caller, toDo: string): void {
  if (claims.roles?.includes('operator')) return;
  throw new ExecfleetError('permission_denied', `it takes a token with the operator role to ${toDo}`);
}
