import type { Policy, Trust } from '@execfleet/policy';
import {
  CONNECTION_TIME_RANGE,
  canonicalHost,
  count,
  DEFAULTS,
  DIALECT_NAMES,
  EXECUTE_TIMEOUT_S,
  hostEntrySchema,
  isLoopback,
  PORT_RANGE,
  portsDomainSchema,
  TOOL_NAMES,
  WORKER_RANGES,
} from '@execfleet/protocol';
import type { Logger } from 'pino';
import { z } from 'zod';

export const endpointSchema = z
  .object({
    host: z.string().min(1).default(DEFAULTS.host),
    /** 0 picks a free port. */
    port: count(PORT_RANGE).default(DEFAULTS.port),
    /** PEM files. */
    tlsCert: z.string().optional(),
    tlsKey: z.string().optional(),
    allowPlainHttp: z.boolean().default(false),
  })
  .refine(
    ({ tlsCert, tlsKey }) => (tlsCert === undefined) === (tlsKey === undefined),
    'needs both --tls-cert and --tls-key, or neither',
  )
  .refine(
    ({ host, tlsCert, allowPlainHttp }) =>
      tlsCert !== undefined || allowPlainHttp || isLoopback(canonicalHost(host) ?? ''),
    'would take tokens in the clear beyond loopback; give it --tls-cert and --tls-key, or accept that with --allow-plain-http',
  );

const tuningFieldsSchema = z.object({
  /** Other host names by which clients reach the gateway. */
  allowedHosts: z.array(hostEntrySchema).default([]),
  /** The tools to serve at /tools/call. None by default. */
  tools: z.array(z.enum(TOOL_NAMES)).default([]),
  /** Other products' protocols to serve. None by default. */
  dialects: z.array(z.enum(DIALECT_NAMES)).default([]),
  /** Serves the ports of E2B's sandboxes as `PORT-ID.DOMAIN`, on a listener of their own at `e2bPort`. */
  e2bDomain: portsDomainSchema.optional(),
  e2bPort: count(PORT_RANGE).default(DEFAULTS.e2bPort),
  /** For /execute, in place of the policy's default. */
  executeTimeoutMs: count({ min: 1, max: EXECUTE_TIMEOUT_S.max * 1000 }).optional(),
  /** When the gateway stops, how long it lets requests that are waiting for a job finish. */
  drainMs: count(WORKER_RANGES.drainMs).default(DEFAULTS.drainMs),
  /** How long a connection is kept open between requests. */
  keepAliveMs: count(CONNECTION_TIME_RANGE).default(DEFAULTS.keepAliveMs),
  /** How long a client may go without reading its answer, or without sending more of its body. */
  clientTimeoutMs: count(CONNECTION_TIME_RANGE).default(DEFAULTS.clientTimeoutMs),
  /** How long the proxy in front waits for the gateway. If it is given, every request counts as proxied. */
  proxyTimeoutMs: count(CONNECTION_TIME_RANGE).optional(),
});

export const gatewayTuningSchema = tuningFieldsSchema.refine(
  ({ e2bDomain, dialects }) => e2bDomain === undefined || dialects.includes('e2b'),
  'needs --dialect e2b for --e2b-domain',
);

export type ListenOptions = z.input<typeof endpointSchema> & z.input<typeof gatewayTuningSchema>;

export interface GatewayConfig extends ListenOptions {
  redisUrl: string;
  namespace: string;
  trust: Trust;
  /** A directory or `s3://bucket/prefix`. */
  blobStore?: string;
  /** Where to read the audit events that Redis no longer has. The notary is asked with the caller's own token. */
  notaryUrl?: string;
  notaryDir?: string;
  /** The file to verify checkpoints with. */
  notaryPublicKey?: string;
  /** Puts a token in `consoleUrl`, so that the link works without signing in. */
  withConsoleLink?: boolean;
  /** Used only for the other formats' defaults and for /capabilities. Workers enforce their own copy of the policy. */
  policy: Policy | undefined;
  /** Redis stops when the gateway does, so do not warn that it could lose data. */
  temporary?: boolean;
  log: Logger;
}
