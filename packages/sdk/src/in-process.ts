// For the gateway, which has a store and has verified the token.
import type { Claims } from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import type { Client } from './client/client.ts';
import { clientOver } from './client/connect.ts';
import type { Settings } from './settings/settings.ts';
import { storeTransport } from './transport/store-transport.ts';

/** It can reach all that `store` can, whatever the token's subject. */
export function clientOnStore(store: Store, token: string, claims: Claims): Client {
  // The other settings say how to reach a fleet, and its archive.
  const settings = { token } as Settings;
  const transport = storeTransport(store, settings, async () => claims);
  const auditAndRethrow = (error: unknown): Promise<never> => store.auditAndRethrow(claims, error);
  return clientOver({ ...transport, submit: (...args) => transport.submit(...args).catch(auditAndRethrow) }, settings);
}
