import { type Claims, claimsSchema, describeIssue, ExecfleetError, KIB, quote, tryParse } from '@execfleet/protocol';
import { decodeJwt } from 'jose/jwt/decode';

export const EXEC_TOOL = 'Exec';

const MAX_TOKEN_LENGTH = 16 * KIB;

/** An id goes into the audit trail, where a token must never be. */
export const tokenIdSchema = claimsSchema.shape.jti.refine((id) => !isJwt(id), "must be a token's jti, not the token");

/** What a token says about itself. Anyone can write that, so only a verifier's answer is to be trusted. */
export function readUnverifiedClaims(token: string): Claims {
  checkTokenLength(token);
  if (/\s/.test(token)) throw badToken('has a space in it (leave out "Bearer")');
  let payload: unknown;
  try {
    payload = decodeJwt(token);
  } catch {
    throw badToken('is incomplete, or is not an execfleet token');
  }
  const parsed = tryParse(claimsSchema, payload);
  if ('value' in parsed) return parsed.value;
  throw badToken(`has invalid claims: ${parsed.issues.map((issue) => describeIssue(issue, 'the payload')).join('; ')}`);
}

export function isJwt(token: string): boolean {
  return /^eyJ[\w-]*\.[\w-]+\.[\w-]*$/.test(token);
}

export function checkNamespace({ aud }: Claims, namespace: string): void {
  if (aud !== namespace) throw badToken(`is for the namespace ${quote(aud)}, not ${quote(namespace)}`);
}

export function checkCurrent(claims: Claims, namespace: string, nowMs: number): void {
  checkNamespace(claims, namespace);
  if (claims.exp * 1000 <= nowMs) throw badToken(`expired at ${new Date(claims.exp * 1000).toISOString()}`);
}

export function checkTokenLength(token: string): void {
  if (token.length > MAX_TOKEN_LENGTH) throw badToken(`is longer than ${MAX_TOKEN_LENGTH} characters`);
}

export function badToken(problem: string): ExecfleetError {
  return new ExecfleetError('unauthenticated', `the token ${problem}; get a new one with \`execfleet token issue\``);
}
