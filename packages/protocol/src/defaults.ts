// No imports: `execfleet --help` reads this before anything slow is loaded.

export const DEFAULTS = {
  dir: '.execfleet',
  concurrency: 10,
  leaseMs: 15_000,
  drainMs: 30_000,
  /** No distribution or systemd hands this id out, and it fits the 65,536 that a container is given. */
  jobUid: 65_532,
  sandboxImage: 'execfleet-sandbox',
  imageCacheBytes: 20 * 2 ** 30,
  blobCacheBytes: 10 * 2 ** 30,
  host: '127.0.0.1',
  port: 8003,
  /** Longer than the 60 s for which most proxies keep an idle connection, so that the proxy is the one to close it. */
  keepAliveMs: 72_000,
  clientTimeoutMs: 60_000,
  /** The default read timeout of nginx and of most load balancers. */
  proxyTimeoutMs: 60_000,
  notaryPort: 8004,
  witnessPort: 8006,
  e2bPort: 8007,
  /** How long a reader waits for witnesses to cosign. */
  witnessWaitMs: 30_000,
  /** How much of what has been sealed stays in Redis too, for readers that are not far behind. */
  auditTailBytes: 4 * 2 ** 20,
  /** How long a consumer may be silent before its group takes over its entries. */
  claimAfterMs: 15_000,
  /** How long a wait for a result lasts through an outage. */
  outagePatienceMs: 300_000,
  /** How many jobs `runMany` and `batch` keep in flight. */
  window: 256,
};

export const WORKER_RANGES = {
  concurrency: { min: 0, max: 4096 },
  leaseMs: { min: 1000, max: 3_600_000 },
  drainMs: { min: 0, max: 86_400_000 },
  memoryBytes: { min: 4 * 2 ** 20, max: 2 ** 50 },
  imageCacheBytes: { min: 2 ** 20, max: 2 ** 50 },
  blobCacheBytes: { min: 2 ** 20, max: 2 ** 50 },
  jobUid: { min: 1, max: 2 ** 31 - 1 },
};

export const CONNECTION_TIME_RANGE = { min: 1000, max: 86_400_000 };

export const PORT_RANGE = { min: 0, max: 65_535 };

/** The tools that a gateway can serve. */
export const TOOL_NAMES = ['Exec', 'exec'] as const;

/** For the executor API. */
export const EXECUTE_TIMEOUT_S = { default: 30, max: 300 };
