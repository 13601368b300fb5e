// Who is calling. The control API gets the capability token as its key, but a sandbox gets only what the gateway handed out
// for it. That is the caller's token, encrypted so that it is good for one sandbox and one purpose.
import type { IncomingHttpHeaders } from 'node:http';
import { type User, userNamed } from '@execfleet/dialects/e2b';
import { ExecfleetError } from '@execfleet/protocol';
import type { FastifyRequest } from 'fastify';
import { CompactEncrypt, compactDecrypt } from 'jose';
import type { GatewayContext } from '../../context.ts';
import { identify } from '../../http/auth.ts';
import { findRecord, type SandboxRecord, sandboxGone } from './records.ts';

/** `envd` runs commands and moves files. `traffic` reaches private ports, and lists and changes code contexts. */
export const TOKEN_HEADERS = { envd: 'x-access-token', traffic: 'e2b-traffic-access-token' } as const;

export type Purpose = keyof typeof TOKEN_HEADERS;

const ALGORITHMS = { alg: 'dir', enc: 'A256GCM' };

const records = new WeakMap<FastifyRequest, SandboxRecord>();

/** Older SDKs take only a key that is `e2b_` and hex. */
export async function authenticateByKey(gateway: GatewayContext, request: FastifyRequest): Promise<void> {
  const key = request.headers['x-api-key'];
  if (typeof key !== 'string') throw new ExecfleetError('unauthenticated', 'set E2B_API_KEY to a capability token');
  const hex = /^e2b_([\da-f]+)$/.exec(key)?.[1];
  await identify(gateway, request, hex === undefined ? key : Buffer.from(hex, 'hex').toString());
}

export function accessTokenFor({ key }: SandboxRecord, token: string, purpose: Purpose): Promise<string> {
  return new CompactEncrypt(Buffer.from(token))
    .setProtectedHeader({ ...ALGORITHMS, typ: purpose })
    .encrypt(Buffer.from(key, 'base64url'));
}

/** The capability token that the request's access token holds. */
export async function tokenIn(headers: IncomingHttpHeaders, { key }: SandboxRecord, purpose: Purpose): Promise<string> {
  const options = { keyManagementAlgorithms: [ALGORITHMS.alg], contentEncryptionAlgorithms: [ALGORITHMS.enc] };
  const given = String(headers[TOKEN_HEADERS[purpose]]);
  const opened = await compactDecrypt(given, Buffer.from(key, 'base64url'), options).catch(() => undefined);
  if (opened?.protectedHeader.typ === purpose) return Buffer.from(opened.plaintext).toString();
  throw new ExecfleetError('unauthenticated', `the header ${TOKEN_HEADERS[purpose]} must have this sandbox's token`);
}

/** A hook for the routes of a sandbox. */
export function authenticateFor(gateway: GatewayContext, purpose: Purpose): (request: FastifyRequest) => Promise<void> {
  return async (request) => {
    const id = request.headers['e2b-sandbox-id'];
    if (typeof id !== 'string')
      throw new ExecfleetError('invalid_args', 'name a sandbox, in the header E2b-Sandbox-Id');
    const record = await findRecord(gateway.store, id);
    if (!record) throw sandboxGone(id);
    const { claims } = await identify(gateway, request, await tokenIn(request.headers, record, purpose));
    if (claims.sub !== record.subject) throw sandboxGone(id);
    records.set(request, record);
  };
}

export function recordOf(request: FastifyRequest): SandboxRecord {
  const record = records.get(request);
  if (!record) throw new Error('the route has no authenticateFor hook');
  return record;
}

/** The user is the name in a Basic header, which has no password. */
export function userOf({ headers }: FastifyRequest, named?: string): User {
  const basic = /^Basic +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
  return userNamed(named ?? (basic && Buffer.from(basic, 'base64').toString().split(':')[0]));
}
