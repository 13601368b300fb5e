import { type KeyObject, randomUUID } from 'node:crypto';
import {
  type Capability,
  claimsSchema,
  DEFAULT_NAMESPACE,
  duration,
  type Grant,
  parseOrThrow,
  type Role,
  SYSTEM_DIRECTORIES,
  type someLimitsSchema,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import { z } from 'zod';
import { checkTokenLength, EXEC_TOOL } from './claims.ts';
import { loadSigningKey } from './keys.ts';

export const DEFAULT_GRANTS: readonly Grant[] = [
  ...[...SYSTEM_DIRECTORIES, '/etc'].map((prefix): Grant => ({ prefix, mode: 'r' })),
  { prefix: WORKSPACE, mode: 'rw' },
  { prefix: TMP, mode: 'rw' },
];

export interface TokenRequest {
  /** Who the token is for. Queue bounds and fairness count by subject. */
  subject: string;
  namespace?: string;
  /** None by default. */
  capabilities?: readonly Capability[];
  /** Replaces DEFAULT_GRANTS. */
  fs?: readonly Grant[];
  tools?: readonly string[];
  /** Narrows the hosts that the policy, or HttpAllHosts, allows. */
  hosts?: readonly string[];
  /** The names of the secrets that its jobs may use, or `*` for all. None by default. */
  secrets?: readonly string[];
  /** Narrows the policy's images that its jobs may use. */
  images?: readonly string[];
  /** At the gateway, either role can read every subject's jobs. */
  roles?: readonly Role[];
  /** Ceilings, which narrow the policy's. */
  limits?: z.input<typeof someLimitsSchema>;
  /** Seconds, or a time such as "15m". One hour by default. */
  ttl?: number | string;
}

const { shape } = claimsSchema;

const requestSchema = z.strictObject({
  subject: shape.sub,
  namespace: shape.aud.default(DEFAULT_NAMESPACE),
  capabilities: shape.caps.default([]),
  fs: shape.fs.default([...DEFAULT_GRANTS]),
  tools: shape.tools.default([EXEC_TOOL]),
  hosts: shape.hosts,
  secrets: shape.secrets,
  images: shape.images,
  roles: shape.roles,
  limits: shape.limits,
  ttl: duration({ min: 1000, max: 3650 * 86_400_000 }, 's').prefault('1h'),
});

/** Signs a token with a key, or with the key in a PEM file. */
export async function issueToken(signingKey: KeyObject | string, request: TokenRequest): Promise<string> {
  const { subject, namespace, capabilities, ttl, ...rest } = parseOrThrow(requestSchema, request, 'the token request');
  const key = typeof signingKey === 'string' ? loadSigningKey(signingKey) : signingKey;
  // Loaded here so that producers, which only carry tokens, do not pay for it.
  const { SignJWT } = await import('jose/jwt/sign');
  const token = await new SignJWT({ caps: [...new Set(capabilities)], ...rest })
    .setProtectedHeader({ alg: 'EdDSA', typ: 'JWT' })
    .setJti(randomUUID())
    .setSubject(subject)
    .setAudience(namespace)
    .setIssuedAt()
    .setExpirationTime(Math.ceil((Date.now() + ttl) / 1000))
    .sign(key);
  checkTokenLength(token);
  return token;
}
