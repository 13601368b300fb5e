import { ExecfleetError } from '@execfleet/protocol';
import { hasFailedReplay, isRewritten } from './append-only-file.ts';
import type { Connection } from './connection.ts';
import { parseInfo } from './server-info.ts';

export type ServerFacts = Awaited<ReturnType<typeof readServerFacts>>;

/** For a report. `fsync` is undefined where this user may not ask. */
export async function readServerFacts({ call, master }: Connection) {
  const info = parseInfo(await call(() => master().info()));
  const config = await call(() => master().config('GET', 'appendfsync')).catch(() => undefined);
  return {
    // Valkey gives the version of Redis that it was forked from too.
    version: info.valkey_version ? `Valkey ${info.valkey_version}` : info.redis_version,
    isReplica: info.role === 'slave',
    eviction: info.maxmemory_policy,
    maxmemory: Number(info.maxmemory ?? 0),
    isAppendOnly: info.aof_enabled === '1',
    hasFailedReplay: hasFailedReplay(info),
    isRewritten: isRewritten(info),
    fsync: /always|everysec|no$/.exec(Object.values(config ?? {}).join())?.[0],
  };
}

/** For a fleet's own processes. Throws if the server could lose jobs while it runs, and resolves to warnings. */
export async function checkServer({ call, master, address }: Connection): Promise<string[]> {
  const { maxmemory_policy: eviction, aof_enabled: aof, role } = parseInfo(await call(() => master().info()));
  const refuse = (problem: string): never => {
    throw new ExecfleetError('unavailable', `Redis at ${address.label} ${problem}`);
  };
  if (role === 'slave') refuse('is a replica; give the address of its master');
  if (eviction !== undefined && eviction !== 'noeviction') {
    refuse(`has maxmemory-policy ${eviction}, and could drop jobs; set it to noeviction`);
  }
  if (aof === '1') return [];
  return [
    `Redis at ${address.label} has no append-only file, so a restart can lose jobs, results and audit events, and run a job again; set appendonly yes`,
  ];
}
