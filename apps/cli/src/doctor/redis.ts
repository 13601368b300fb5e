import { formatBytes, isLoopback, messageOf } from '@execfleet/protocol';
import type { Settings } from '@execfleet/sdk/settings';
import { openStore, parseRedisUrl, REPLAY_FAILED, type ServerFacts } from '@execfleet/store';
import { execa } from 'execa';
import { type Finding, failed, ok, warning } from './findings.ts';

const INSTALL = 'install Redis 7 or newer (Debian 12 and Ubuntu 24.04: `sudo apt-get install redis-server`)';

const REMEDIES: [symptom: RegExp, remedy: string][] = [
  [/not 7 or newer/, INSTALL],
  [
    /WRONGPASS|NOAUTH|NOPERM/,
    'fix the user and password in the URL, and start Redis with the `redis/users.acl` that `execfleet init` writes',
  ],
];

export async function checkRedis({ url, redisUrl, namespace }: Settings): Promise<Finding[]> {
  if (redisUrl === undefined) return url === undefined ? [await checkLocalRedisServer()] : [];
  let store: Awaited<ReturnType<typeof openStore>> | undefined;
  try {
    store = await openStore({ redisUrl, namespace });
    const [facts, { workers, notary }] = await Promise.all([store.serverFacts(), store.status()]);
    return [
      ...checkServerConfig(facts, redisUrl, workers.length > 0),
      workers.length > 0
        ? ok('workers', `${workers.length} in the namespace ${namespace}`)
        : warning('workers', 'none has joined, so jobs wait', 'start `execfleet worker`'),
      notary?.problem
        ? failed(
            'notary',
            `it has stopped signing: ${notary.problem}`,
            'find out why, and then run `execfleet audit accept-break`',
          )
        : notary?.running
          ? ok('notary', `${notary.sealed} events sealed`)
          : warning('notary', 'none is running, so audit events pile up unsealed', 'start `execfleet notary`'),
    ];
  } catch (error) {
    const [fault = '', ...own] = messageOf(error).split('; ');
    const remedy = REMEDIES.find(([symptom]) => symptom.test(fault))?.[1];
    return [failed('Redis', fault, ...(remedy ? [remedy] : own))];
  } finally {
    store?.close();
  }
}

async function checkLocalRedisServer(): Promise<Finding> {
  const version = / v=(\S+)/.exec((await execa('redis-server', ['--version'], { reject: false })).stdout ?? '')?.[1];
  if (Number.parseInt(version ?? '', 10) >= 7)
    return ok('Redis', `none is configured; \`dev\` and \`run\` can start redis-server ${version}`);
  return failed(
    'Redis',
    `none is configured, and redis-server is ${version ? `version ${version}` : 'not on the PATH'}`,
    INSTALL,
    'or set EXECFLEET_REDIS_URL',
  );
}

function checkServerConfig(
  { version, isReplica, eviction, isAppendOnly, hasFailedReplay, isRewritten, fsync, maxmemory }: ServerFacts,
  url: string,
  hasWorkers: boolean,
): Finding[] {
  const { label, password, tls, socket, endpoints } = parseRedisUrl(url);
  const isRemote = socket === undefined && !endpoints.every(({ host }) => isLoopback(host));
  const durability = (): Finding => {
    const remedy = 'set `appendonly yes` and `appendfsync always` in redis.conf';
    if (hasFailedReplay) return failed('durability', `Redis ${REPLAY_FAILED.problem}`, REPLAY_FAILED.remedy);
    if (!isAppendOnly)
      return warning('durability', 'with no append-only file, a restart loses jobs, and can run one again', remedy);
    if (hasWorkers && !isRewritten)
      return warning(
        'durability',
        'the append-only file has not been rewritten since Redis started, so a second crash could damage the data',
        "look for the reason in the workers' logs and Redis's, and have an administrator run BGREWRITEAOF",
      );
    if (fsync === undefined)
      return ok('durability', 'appendonly yes; this user may not see whether appendfsync is always');
    return fsync === 'always'
      ? ok('durability', 'appendfsync always')
      : warning('durability', `with appendfsync ${fsync}, a crash of its machine loses the latest writes`, remedy);
  };
  return [
    isReplica
      ? failed('Redis', `${label} is a replica`, 'give the address of its master')
      : ok('Redis', `${version} at ${label}`),
    (eviction ?? 'noeviction') === 'noeviction'
      ? ok('eviction', `none, and maxmemory is ${maxmemory > 0 ? formatBytes(maxmemory) : 'not set'}`)
      : failed(
          'eviction',
          `maxmemory-policy is ${eviction}, so jobs could be dropped`,
          'set `maxmemory-policy noeviction` in redis.conf',
        ),
    durability(),
    ...(socket === undefined && !password && !tls?.cert
      ? [warning('sign-in', 'whoever can reach Redis can use queued tokens', 'give it users, as `execfleet init` does')]
      : []),
    ...(isRemote && !tls
      ? [warning('transport', 'tokens cross the network in the clear', 'use rediss://, unless that network is private')]
      : []),
  ];
}
