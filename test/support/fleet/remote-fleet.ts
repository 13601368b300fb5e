import { connect, createKeys, issueToken } from 'execfleet';
import { onTestFinished } from 'vitest';
import { temporaryDirectory } from '../host/temporary.ts';
import type { RedisUser } from '../redis/acl.ts';
import { all } from '../redis/redis.ts';
import { commandLine, sharedHost } from './cli.ts';
import { HOST_CAPABILITIES } from './fleet.ts';

/** Keys, a policy and a producer for a Redis that the test runs itself. */
export async function remoteFleet(url: (user: RedisUser) => string, policy: object = {}) {
  const [dir, host] = [temporaryDirectory(), sharedHost(policy)];
  const { signingKey } = createKeys(`${dir}/keys`);
  const tokenFor = (subject: string, more: object = {}) =>
    issueToken(signingKey, { subject, capabilities: HOST_CAPABILITIES, fs: host.grants, ttl: '1d', ...more });
  const token = await tokenFor('tester');
  const client = await connect({ redisUrl: url('producer'), token, dir });
  onTestFinished(client.close);
  const settings = { EXECFLEET_REDIS_URL: url('worker'), EXECFLEET_POLICY: host.policyFile, EXECFLEET_TOKEN: token };
  const kindsOf = async (id: string) =>
    (await all(client.audit())).flatMap(({ jobId, kind }) => (jobId === id ? [kind] : []));
  return { host, client, token, tokenFor, kindsOf, ...commandLine(dir, settings) };
}
