import { DEFAULTS } from '@execfleet/protocol/defaults';

export const SETTING_FLAGS = {
  dir: ['--dir <directory>', `the state directory, with the settings file "env" (default: ${DEFAULTS.dir})`],
  url: ['--url <url>', 'go through this gateway, and not to Redis'],
  redisUrl: ['--redis-url <url>', 'redis://, rediss://, redis+sentinel://, redis+cluster:// or unix:///path'],
  namespace: ['--namespace <name>', 'which fleet on that Redis (default: default)'],
  token: ['--token <token>', 'prefer EXECFLEET_TOKEN: other users can see a command line'],
  policy: ['--policy <file>', "the operator's policy, in YAML"],
  hostsFile: ['--hosts-file <file>', "more hosts for the policy's list"],
  memoryLimit: ['--memory-limit <size>', "in place of the policy's sandbox.memory_limit"],
  cpuLimit: ['--cpu-limit <n>', "in place of the policy's sandbox.cpu_limit"],
  image: ['--image <source>', 'the image of jobs that name none, such as docker://debian:12'],
  toolchain: ['--toolchain <directory>', "mount it, and put its bin on the jobs' PATH; repeatable"],
  imageDir: ['--image-dir <directory>', 'where unpacked images are kept (default: images, in --data-dir or DIR)'],
  imageCache: ['--image-cache <size>', `how much they may take (default: ${DEFAULTS.imageCacheBytes / 2 ** 30}g)`],
  blobStore: ['--blob-store <location>', 'a directory, s3://bucket/prefix, or none (default: DIR/blobs, if it is one)'],
  blobCache: ['--blob-cache <size>', `how much of it a worker keeps (default: ${DEFAULTS.blobCacheBytes / 2 ** 30}g)`],
  publicKeys: ['--public-keys <path>', 'a PEM file, or a directory of *.pub (default: DIR/keys)'],
  signingKey: ['--signing-key <file>', 'the private key (default: DIR/keys/issuer.key)'],
  verifierUrl: ['--verifier-url <url>', 'where to ask about tokens that are not JWTs'],
  workerKey: ['--worker-key <file>', 'the private key that signs results (default: one that it makes in DIR/workers)'],
  dataDir: ['--data-dir <directory>', 'where it keeps workspaces (default: the first of DIR/nodes/N that is free)'],
  workerPublicKeys: ['--worker-public-keys <path>', 'a PEM file, or a directory of *.pub (default: DIR/workers)'],
  notaryUrl: ['--notary-url <url>', 'read the archive from this notary'],
  notaryDir: ['--notary-dir <directory>', "the notary's archive and key (default: DIR/notary)"],
  notaryKey: ['--notary-key <file>', 'the private key that signs checkpoints (default: one that it makes there)'],
  notaryPublicKey: [
    '--notary-public-key <file>',
    "the key to verify with (default: notary.pub in the notary's directory)",
  ],
  auditTail: [
    '--audit-tail <size>',
    `how much of what is archived stays in Redis too (default: ${DEFAULTS.auditTailBytes / 2 ** 20}m)`,
  ],
  auditRetention: ['--audit-retention <time>', 'how long events are kept, such as 90d (default: for ever)'],
  archiveStore: ['--archive-store <location>', 'keep a copy of the archive in this directory, or s3://bucket/prefix'],
  formerKeys: [
    '--former-keys <file>',
    "the public keys that signed the log before (default: former.pub in the notary's directory)",
  ],
  provenanceLog: ['--provenance-log <file>', 'add a JSON line to this file for each job that ends'],
  witnesses: ['--witnesses <file>', "the witnesses, one a line: a verifier key, and for the notary the witness's URL"],
  witnessQuorum: ['--witness-quorum <n>', 'how many of them must have cosigned (default: all)'],
  witnessDir: ['--witness-dir <directory>', "the witness's key, and what it has cosigned (default: DIR/witness)"],
  witnessLogs: ['--witness-logs <file>', 'the verifier keys of the logs to cosign (default: "logs" in that directory)'],
  attesterKey: ['--attester-key <file>', 'the private key that signs it (default: one that it makes in DIR/attester)'],
  attesterPublicKey: ['--attester-public-key <path>', 'a PEM file, or a directory of *.pub (default: DIR/attester)'],
  concurrency: ['--concurrency <n>', `jobs at once (default: ${DEFAULTS.concurrency})`],
  memoryBudget: ['--memory-budget <size>', "what running jobs' memory limits may add up to (default: nearly all)"],
  label: ['--label <name=value>', 'a label that jobs can require; repeatable'],
  lease: [
    '--lease <time>',
    `how long a job outlives its worker's last word with Redis (default: ${DEFAULTS.leaseMs / 1000}s)`,
  ],
  drain: [
    '--drain <time>',
    `how long running jobs or requests get on SIGTERM (default: ${DEFAULTS.drainMs / 1000}s; less for dev)`,
  ],
  drainWorkspaces: [
    '--drain-workspaces <time>',
    'how long it then spends moving workspaces to the blob store (default: 0)',
  ],
  upstreamProxy: ['--upstream-proxy <url>', "make jobs' connections and callbacks through this HTTP proxy"],
  upstreamBypass: ['--upstream-bypass <hosts>', 'but not to these hosts, with commas between them'],
  jobUid: ['--job-uid <id>', `the user and group id that jobs run as (default: ${DEFAULTS.jobUid})`],
  allowMissing: ['--allow-missing <layer>', '"cgroup": run although memory, CPU and processes cannot all be limited'],
  sandboxType: ['--sandbox-type <type>', 'native, or docker for a container a job (default: native)'],
  sandboxImage: ['--sandbox-image <image>', `for docker: the image of jobs (default: ${DEFAULTS.sandboxImage})`],
  sandboxEngine: ['--sandbox-engine <command>', 'for docker: docker or podman (default: the first that is installed)'],
  sandboxRuntime: ['--sandbox-runtime <name>', "for docker: an OCI runtime in place of the engine's own"],
  host: ['--host <address>', `the address to listen on (default: ${DEFAULTS.host})`],
  port: ['--port <n>', `the gateway's port; 0 picks a free one (default: ${DEFAULTS.port})`],
  healthPort: ['--health-port <n>', 'serve /health, /ready and /metrics on this port'],
  tlsCert: ['--tls-cert <file>', 'serve HTTPS with this PEM certificate chain'],
  tlsKey: ['--tls-key <file>', 'and this key'],
  allowPlainHttp: ['--allow-plain-http', 'listen beyond loopback without TLS, as behind a proxy that has it'],
  allowedHosts: ['--allowed-hosts <names>', 'further names by which the gateway is reached, with commas between them'],
  keepAlive: [
    '--keep-alive <time>',
    `how long an idle connection stays open (default: ${DEFAULTS.keepAliveMs / 1000}s)`,
  ],
  clientTimeout: [
    '--client-timeout <time>',
    `drop a client that stops reading or sending for this long (default: ${DEFAULTS.clientTimeoutMs / 1000}s)`,
  ],
  proxyTimeout: [
    '--proxy-timeout <time>',
    `how long the proxy in front waits for a quiet response (default: ${DEFAULTS.proxyTimeoutMs / 1000}s)`,
  ],
  tools: ['--tools [names]', 'serve Exec and exec at /tools/call, or only the one named'],
  dialect: ['--dialect <name>', "also serve another product's protocol: e2b, judge0 or sandboxfusion; repeatable"],
  e2bDomain: ['--e2b-domain <domain>', "serve the ports of E2B's sandboxes as PORT-ID.DOMAIN"],
  e2bPort: ['--e2b-port <port>', `where to listen for those (default: ${DEFAULTS.e2bPort})`],
  executeTimeout: ['--execute-timeout <time>', "the default for /execute (default: the policy's, or 30s)"],
  logLevel: ['--log-level <level>', 'trace, debug, info, warn, error, fatal or silent (default: info)'],
  logFormat: ['--log-format <format>', 'json or text (default: json)'],
} as const;

export type SettingFlag = keyof typeof SETTING_FLAGS;

export const CLIENT_FLAGS = ['dir', 'url', 'redisUrl', 'namespace', 'token', 'blobStore'] as const;
export const POLICY_FLAGS = [
  'dir',
  'namespace',
  'policy',
  'hostsFile',
  'memoryLimit',
  'cpuLimit',
  'image',
  'toolchain',
  'verifierUrl',
] as const;
export const SANDBOX_FLAGS = ['sandboxType', 'sandboxImage', 'sandboxEngine', 'sandboxRuntime', 'jobUid'] as const;
export const IMAGE_CACHE_FLAGS = ['imageDir', 'imageCache'] as const;
/** For a command that starts a temporary fleet if none is configured. */
export const OWN_FLEET_FLAGS = [...CLIENT_FLAGS, 'policy', 'toolchain'] as const;
export const WORKER_FLAGS = [
  'concurrency',
  'memoryBudget',
  'label',
  'lease',
  'drain',
  ...SANDBOX_FLAGS,
  'dataDir',
  ...IMAGE_CACHE_FLAGS,
  'blobStore',
  'blobCache',
  'upstreamProxy',
  'upstreamBypass',
] as const;
export const AUDIT_READER_FLAGS = [...CLIENT_FLAGS, 'notaryUrl', 'notaryDir'] as const;
export const NOTARY_FLAGS = ['auditTail', 'provenanceLog', 'witnesses'] as const;
export const QUORUM_FLAGS = ['witnesses', 'witnessQuorum'] as const;
export const SERVER_FLAGS = ['host', 'tlsCert', 'tlsKey', 'allowPlainHttp'] as const;
export const GATEWAY_FLAGS = [
  ...SERVER_FLAGS,
  'port',
  'allowedHosts',
  'keepAlive',
  'clientTimeout',
  'proxyTimeout',
  'tools',
  'dialect',
  'e2bDomain',
  'e2bPort',
  'executeTimeout',
] as const;
export const LOG_FLAGS = ['logLevel', 'logFormat'] as const;
