import { connect } from 'execfleet';
import { type LocalFleetOptions, startLocalFleet } from 'execfleet/local';
import { expect, onTestFinished } from 'vitest';
import { asUser } from '../redis/acl.ts';
import { all, rawClient } from '../redis/redis.ts';
import { commandLine, sharedHost } from './cli.ts';

/** A local fleet from the built package, used with a producer's rights, and closed when the test ends. */
export async function localFleet(options: LocalFleetOptions = {}) {
  const fleet = await startLocalFleet({ logLevel: 'silent', ...options });
  const redis = rawClient(fleet.redisUrl);
  const producer = await connect({ dir: fleet.dir, redisUrl: asUser('producer', fleet.redisUrl) });
  let closed: Promise<void> | undefined;
  async function checkAndClose() {
    // Some refusals are worked around, and would go unnoticed.
    const refused = await redis.acl('LOG').catch(() => []);
    redis.disconnect();
    await producer.close().finally(fleet.close);
    expect(refused).toEqual([]);
  }
  function close() {
    closed ??= checkAndClose();
    return closed;
  }
  onTestFinished(close);
  const jobEvents = async () => (await all(fleet.audit())).filter(({ jobId }) => jobId !== null);
  const eventsOf = async (id: string) => (await jobEvents()).filter(({ jobId }) => jobId === id);
  const kindsOf = async (id: string) => (await eventsOf(id)).map(({ kind }) => kind);
  return { ...fleet, ...producer, close, redis, jobEvents, eventsOf, kindsOf };
}

/** The same with a host directory that jobs can write to, and the command line. */
export async function fleetOnHost(options: LocalFleetOptions = {}, policy: object = {}) {
  const host = sharedHost(policy);
  const fleet = await localFleet({ policy: host.policyFile, ...options });
  const tokenFor = (subject: string, more: object = {}) =>
    fleet.issueToken({ subject, capabilities: HOST_CAPABILITIES, fs: host.grants, ...more });
  return { host, fleet, tokenFor, ...commandLine(fleet.dir) };
}

export const HOST_CAPABILITIES = ['ShellExecute', 'FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'] as const;

/** A fleet, and a client of it that goes straight to Redis or through its gateway. */
export async function fleetOver(way: 'Redis' | 'HTTP', options: LocalFleetOptions = {}) {
  const host = sharedHost();
  const fleet = await localFleet({ policy: host.policyFile, ...(way === 'HTTP' && { gateway: {} }), ...options });
  async function clientFor(token = fleet.token) {
    const place = way === 'HTTP' ? { url: fleet.url } : { redisUrl: asUser('producer', fleet.redisUrl) };
    const client = await connect({ ...place, dir: fleet.dir, token });
    onTestFinished(client.close);
    return client;
  }
  return { host, fleet, client: await clientFor(), clientFor };
}
