import { openBackend } from '@execfleet/blobs';
import { checkCurrent, exchangeToken, isJwt, readUnverifiedClaims } from '@execfleet/policy/tokens';
import type { Claims } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import { openStore } from '@execfleet/store';
import { blobStoreOf, requireRedisUrl, type Settings } from '../settings/settings.ts';
import { storeTransport } from './store-transport.ts';
import type { Transport } from './transport.ts';

export async function openRedisTransport(settings: Settings): Promise<Transport> {
  const { namespace, verifierUrl } = settings;
  const [redisUrl, blobStore] = [requireRedisUrl(settings), blobStoreOf(settings)];
  const backend = blobStore === undefined ? undefined : await openBackend(blobStore);
  const store = await openStore({ redisUrl, namespace, backend });
  const readClaims = ttlCache(readUnverifiedClaims);

  // To learn whose queue the job joins, and to spare it one that is sure to be denied. The worker checks it all again.
  async function claimsOf(token: string): Promise<Claims> {
    if (verifierUrl !== undefined && !isJwt(token)) return exchangeToken(verifierUrl, token, namespace);
    const claims = readClaims(token);
    checkCurrent(claims, namespace, Date.now());
    return claims;
  }

  return storeTransport(store, settings, claimsOf);
}
