import { redisProcess } from '../redis/redis-process.ts';
import { remoteFleet } from './remote-fleet.ts';

/** A Redis and a producer, for a test that starts its own notaries. */
export async function withoutNotary() {
  const server = await redisProcess();
  const fleet = await remoteFleet(server.url);
  const signIn = ['--redis-url', server.url('notary')];
  /** Three events, and no worker needed. */
  const oneJob = async (options = {}) => (await (await fleet.client.submit({ argv: ['true'] }, options)).cancel()).id;
  return {
    ...{ ...fleet, server, oneJob },
    notary: (...flags: string[]) => fleet.notary(...signIn, ...flags),
    refusalOf: async (...flags: string[]) => (await fleet.cli(['notary', '--port', '0', ...signIn, ...flags])).stderr,
  };
}
