import { resolve } from 'node:path';
import {
  byteSize,
  CONNECTION_TIME_RANGE,
  count,
  DIALECT_NAMES,
  duration,
  EXECUTE_TIMEOUT_S,
  fraction,
  GIB,
  hostEntrySchema,
  imageSourceSchema,
  LIMIT_RANGES,
  labelListSchema,
  MAX_WITNESSES,
  messageOf,
  namespaceSchema,
  PORT_RANGE,
  parseImageSource,
  portsDomainSchema,
  quote,
  TOOL_NAMES,
  WORKER_RANGES,
  workerLabelsSchema,
} from '@execfleet/protocol';
import { parseRedisUrl } from '@execfleet/store/redis-url';
import { z } from 'zod';

const text = z.string().min(1);

export const logLevelSchema = z.enum(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']);

const redisUrlSchema = text.superRefine((url, context) => {
  try {
    parseRedisUrl(url);
  } catch (error) {
    context.addIssue(messageOf(error).replace('the Redis URL ', ''));
  }
});

const httpUrlSchema = text.refine(
  (url) => /^https?:\/\/[^@/]+(\/|$)/.test(url) && URL.canParse(url),
  'must be an http:// or https:// URL, without a user or password',
);

// Never echoed, as it may hold a password.
const proxyUrlSchema = text.refine(
  (url) => /^https?:\/\/[^/?#\\]+\/?$/i.test(url) && URL.canParse(url) && !/%(?![\da-f]{2})/i.test(url),
  'must be like http://proxy.example.com:3128 or https://USER:PASSWORD@proxy.example.com, with the user and password percent-encoded',
);

const hostListSchema = z
  .union([text.transform((list) => list.split(/[\s,]+/).filter(Boolean)), z.array(text)])
  .pipe(z.array(hostEntrySchema));

const switchSchema = z.union([z.boolean(), z.stringbool()], 'must be true or false');

const toolsSchema = z
  .union([switchSchema.transform((on) => (on ? [...TOOL_NAMES] : [])), text.transform((list) => list.split(/\s*,\s*/))])
  .pipe(z.array(z.enum(TOOL_NAMES)));

const lowerCase = text.transform((word) => word.toLowerCase());

/** From a repeated flag, or with commas between them. */
const dialectsSchema = z
  .union([text, z.array(text)])
  .transform((given) =>
    [given].flat().flatMap((list) =>
      list
        .toLowerCase()
        .split(/[\s,]+/)
        .filter(Boolean),
    ),
  )
  .pipe(z.array(z.enum(DIALECT_NAMES)));

const ALTERNATIVES = new Map([
  ['podman', 'docker, with --sandbox-engine podman'],
  ['gvisor', 'docker, with --sandbox-runtime runsc'],
  ['kata', 'docker, with --sandbox-runtime naming Kata'],
  ['firecracker', 'docker, with --sandbox-runtime naming a Kata runtime that uses Firecracker'],
  ['kubernetes', 'native, in workers that run as pods, as infra/kubernetes has them'],
]);

const sandboxTypeSchema = lowerCase.transform((type, context): 'native' | 'docker' => {
  if (type === 'native' || type === 'docker') return type;
  const advice = ALTERNATIVES.has(type) ? `; for that, use ${ALTERNATIVES.get(type)}` : '';
  context.addIssue(`must be native or docker, not ${quote(type)}${advice}`);
  return z.NEVER;
});

/** From a repeated flag, or with colons between them as on a PATH. */
const directoryListSchema = z.union([text, z.array(text)]).transform((given) =>
  [given].flat().flatMap((list) =>
    list
      .split(':')
      .filter(Boolean)
      .map((path) => resolve(path)),
  ),
);

const blobStoreSchema = text.refine(
  (location) => !/^[a-z\d+]+:\/\//i.test(location) || /^s3:\/\/[a-z\d][a-z\d.-]+(\/[\w.-]+)*\/?$/.test(location),
  'must be a directory, s3://bucket/prefix with only letters, digits and "-_./" in it, or none',
);

function withAbsolutePath(source: string): string {
  const { transport, path, tag } = parseImageSource(source);
  return path === undefined ? source : `${transport}:${resolve(path)}${tag}`;
}

/** Each is also a flag (`--redis-url`) and a variable (`EXECFLEET_REDIS_URL`). */
export const SETTINGS = {
  url: httpUrlSchema,
  redisUrl: redisUrlSchema,
  namespace: namespaceSchema,
  token: z.string().trim().min(1),
  policy: text,
  hostsFile: text,
  memoryLimit: byteSize(LIMIT_RANGES.memoryBytes),
  cpuLimit: fraction(LIMIT_RANGES.cpus),
  image: imageSourceSchema.transform(withAbsolutePath),
  toolchain: directoryListSchema,
  imageDir: text,
  imageCache: byteSize(WORKER_RANGES.imageCacheBytes),
  blobStore: blobStoreSchema,
  blobCache: byteSize(WORKER_RANGES.blobCacheBytes),
  publicKeys: text,
  signingKey: text,
  verifierUrl: httpUrlSchema,
  workerKey: text,
  dataDir: text,
  workerPublicKeys: text,
  notaryUrl: httpUrlSchema,
  notaryDir: text,
  notaryPort: count(PORT_RANGE),
  notaryKey: text,
  notaryPublicKey: text,
  auditTail: byteSize({ min: 0, max: GIB }),
  auditRetention: duration({ min: 1000, max: 100 * 365 * 86_400_000 }, 's'),
  archiveStore: blobStoreSchema,
  formerKeys: text,
  provenanceLog: text,
  witnesses: text,
  witnessQuorum: count({ min: 0, max: MAX_WITNESSES }),
  witnessDir: text,
  witnessLogs: text,
  witnessPort: count(PORT_RANGE),
  attesterKey: text,
  attesterPublicKey: text,
  concurrency: count(WORKER_RANGES.concurrency),
  memoryBudget: byteSize(WORKER_RANGES.memoryBytes),
  label: labelListSchema.pipe(workerLabelsSchema),
  lease: duration(WORKER_RANGES.leaseMs, 's'),
  drain: duration(WORKER_RANGES.drainMs, 's'),
  drainWorkspaces: duration(WORKER_RANGES.drainMs, 's'),
  upstreamProxy: proxyUrlSchema,
  upstreamBypass: hostListSchema,
  jobUid: count(WORKER_RANGES.jobUid),
  allowMissing: z.enum(['cgroup']),
  sandboxType: sandboxTypeSchema,
  sandboxImage: text,
  sandboxEngine: text,
  sandboxRuntime: text,
  host: text,
  port: count(PORT_RANGE),
  healthPort: count(PORT_RANGE),
  tlsCert: text,
  tlsKey: text,
  allowPlainHttp: switchSchema,
  allowedHosts: hostListSchema,
  keepAlive: duration(CONNECTION_TIME_RANGE, 's'),
  clientTimeout: duration(CONNECTION_TIME_RANGE, 's'),
  proxyTimeout: duration(CONNECTION_TIME_RANGE, 's'),
  tools: toolsSchema,
  dialect: dialectsSchema,
  e2bDomain: portsDomainSchema,
  e2bPort: count(PORT_RANGE),
  // `dev` writes these four for other products' clients, and nothing here reads them.
  e2bUrl: text,
  e2bKey: text,
  judge0Url: text,
  sandboxfusionUrl: text,
  executeTimeout: duration({ min: 1000, max: EXECUTE_TIMEOUT_S.max * 1000 }, 's'),
  logLevel: lowerCase.transform((level) => (level === 'warning' ? 'warn' : level)).pipe(logLevelSchema),
  logFormat: lowerCase.transform((format) => (format === 'pretty' ? 'text' : format)).pipe(z.enum(['json', 'text'])),
};

export type SettingName = keyof typeof SETTINGS;

export const PATH_SETTINGS: readonly SettingName[] = [
  'policy',
  'hostsFile',
  'publicKeys',
  'signingKey',
  'workerKey',
  'dataDir',
  'imageDir',
  'workerPublicKeys',
  'notaryDir',
  'notaryKey',
  'notaryPublicKey',
  'formerKeys',
  'provenanceLog',
  'witnesses',
  'witnessDir',
  'witnessLogs',
  'attesterKey',
  'attesterPublicKey',
  'tlsCert',
  'tlsKey',
];

/** The executor API's own variables. */
export const ALIASES: Partial<Record<SettingName, string>> = {
  port: 'EXECUTOR_PORT',
  executeTimeout: 'EXECUTOR_TIMEOUT_SECONDS',
  concurrency: 'EXECUTOR_MAX_CONCURRENT',
  policy: 'EXECUTOR_ALLOWLIST_PATH',
  hostsFile: 'EXECUTOR_HOST_ALLOWLIST_PATH',
  verifierUrl: 'CAPABILITY_TOKEN_VERIFIER_URL',
  sandboxType: 'SANDBOX_TYPE',
  sandboxImage: 'SANDBOX_IMAGE',
  memoryLimit: 'SANDBOX_MEMORY_LIMIT',
  cpuLimit: 'SANDBOX_CPU_LIMIT',
  provenanceLog: 'PROVENANCE_LOG_PATH',
  logLevel: 'LOG_LEVEL',
  logFormat: 'LOG_FORMAT',
};
