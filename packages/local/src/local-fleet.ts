import { resolve } from 'node:path';
import { issueToken, type PolicyInput, type TokenRequest } from '@execfleet/policy';
import {
  DIALECT_NAMES,
  type DialectName,
  type Isolation,
  parseOrThrow,
  TOOL_NAMES,
  workerLabelsSchema,
} from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { connectWith, witnessListSchema } from '@execfleet/sdk/internal';
import { isDirectoryStore, logLevelSchema, SETTINGS } from '@execfleet/sdk/settings';
import { z } from 'zod';
import { startServices } from './services.ts';

export interface LocalFleetOptions {
  /** Where keys, jobs, results and the audit trail last. By default they are temporary. */
  dir?: string;
  /** A file, or the same content as an object. By default any program may run. */
  policy?: string | PolicyInput;
  /** Jobs at once, 10 by default. 0 starts no worker. */
  concurrency?: number;
  /** What the memory limits of running jobs may add up to, such as `2g`. By default, nearly all that there is. */
  memoryBudget?: number | string;
  /** The worker's labels, for jobs to name in `requires`. */
  labels?: Record<string, string>;
  /** The source of an image for every job, such as `docker://debian:12`. */
  image?: string;
  /** Where unpacked images are kept. By default in `dir`, or without that in the user's cache directory. */
  imageDir?: string;
  /** A directory, `s3://bucket/prefix`, or `none`. By default `blobs` in `dir`. */
  blobStore?: string;
  /** How much of it the worker keeps on its own disk. */
  blobCache?: number | string;
  /** The URL of a proxy for jobs' connections and for callbacks, and the hosts that are reached without it. */
  upstreamProxy?: string;
  upstreamBypass?: string[];
  /** Directories to mount, each with its `bin` on the PATH. */
  toolchain?: string[];
  /** Also starts a gateway, on loopback. Port 0, the default, picks a free one. */
  gateway?: {
    port?: number;
    tools?: (typeof TOOL_NAMES)[number][];
    dialects?: DialectName[];
    /** Serves the ports of E2B's sandboxes below this domain, such as `localhost`. `e2bPort` is 0 by default too. */
    e2bDomain?: string;
    e2bPort?: number;
  };
  /** How much of the sealed audit trail stays in Redis as well as in the archive. 4 MiB by default. */
  auditTail?: number | string;
  /** The witnesses that cosign its checkpoints: a file with a verifier key and a URL on each line, or those lines. */
  witnesses?: string | readonly string[];
  /** For the worker's log on stderr. `warn` by default. */
  logLevel?: z.infer<typeof logLevelSchema>;
}

/** A client of a private fleet. Closing it stops the fleet, and jobs still running end as `worker_lost`. */
export interface LocalFleet extends Client {
  /** Another process joins with `connect({ dir })`, or with EXECFLEET_DIR. */
  dir: string;
  redisUrl: string;
  /** The gateway's, if there is one. */
  url: string | undefined;
  /** A link that opens the gateway's console as an operator, for as long as the fleet runs. */
  consoleUrl: string | undefined;
  /** With that dialect: E2B_API_URL and E2B_SANDBOX_URL, and E2B_API_KEY. */
  e2bUrl: string | undefined;
  e2bKey: string | undefined;
  /** With that dialect: the base URL for Judge0's clients, which send `token` as X-Auth-Token. */
  judge0Url: string | undefined;
  /** With that dialect: the whole URL of `run_code`, with `token` in it. */
  sandboxfusionUrl: string | undefined;
  token: string;
  /** What the worker enforces, or undefined if there is none. */
  isolation: Isolation | undefined;
  /** Signs a token that this fleet trusts. */
  issueToken(request: TokenRequest): Promise<string>;
}

const optionsSchema = z.strictObject({
  dir: z.string().min(1).optional(),
  policy: z.unknown().optional(),
  concurrency: SETTINGS.concurrency.optional(),
  memoryBudget: SETTINGS.memoryBudget.optional(),
  labels: workerLabelsSchema.optional(),
  image: SETTINGS.image.optional(),
  imageDir: SETTINGS.imageDir.transform((path) => resolve(path)).optional(),
  blobStore: SETTINGS.blobStore
    .transform((location) => (isDirectoryStore(location) ? resolve(location) : location))
    .optional(),
  blobCache: SETTINGS.blobCache.optional(),
  upstreamProxy: SETTINGS.upstreamProxy.optional(),
  upstreamBypass: SETTINGS.upstreamBypass.optional(),
  toolchain: SETTINGS.toolchain.optional(),
  gateway: z
    .strictObject({
      port: z.number().default(0),
      tools: z.array(z.enum(TOOL_NAMES)).optional(),
      dialects: z.array(z.enum(DIALECT_NAMES)).optional(),
      e2bDomain: SETTINGS.e2bDomain.optional(),
      e2bPort: z.number().default(0),
    })
    .optional(),
  auditTail: SETTINGS.auditTail.optional(),
  witnesses: witnessListSchema.optional(),
  logLevel: logLevelSchema.default('warn'),
});

/** Starts a private Redis, a notary and a sandboxed worker. Needs Linux and `redis-server` 7 or newer. */
export async function startLocalFleet(options: LocalFleetOptions = {}): Promise<LocalFleet> {
  const config = parseOrThrow(optionsSchema, options, "the local fleet's options");
  const { settings, worker, gatewayUrl, consoleUrl, stop } = await startServices({ ...config, policy: options.policy });
  const client = await connectWith(settings).catch(async (error: unknown) => {
    await stop();
    throw error;
  });
  const close = (): Promise<void> => client.close().finally(stop);
  return {
    ...client,
    dir: settings.dir,
    redisUrl: settings.redisUrl,
    url: gatewayUrl,
    consoleUrl,
    e2bUrl: settings.e2bUrl,
    e2bKey: settings.e2bKey,
    judge0Url: settings.judge0Url,
    sandboxfusionUrl: settings.sandboxfusionUrl,
    token: settings.token,
    isolation: worker?.isolation,
    issueToken: (request) => issueToken(settings.signingKey, request),
    close,
    [Symbol.asyncDispose]: close,
  };
}
