// For the gateway, which has a store and has verified the token.
import { type Claims, isExecfleetError } from '@execfleet/protocol';
import { isUnauditedRefusal, type Store } from '@execfleet/store';
import type { Client } from './client/client.ts';
import { clientOver } from './client/connect.ts';
import type { Settings } from './settings/settings.ts';
import { storeTransport } from './transport/store-transport.ts';

/** It can reach all that `store` can, whatever the token's subject. */
export function clientOnStore(store: Store, token: string, claims: Claims): Client {
  // The other settings say how to reach a fleet, and its archive.
  const settings = { token } as Settings;
  const transport = storeTransport(store, settings, async () => claims);
  async function auditAndRethrow(error: unknown): Promise<never> {
    // The refusal stands even if it cannot be audited.
    if (isExecfleetError(error) && isUnauditedRefusal(error))
      await store.auditRefusal(claims, error.toJSON()).catch(() => {});
    throw error;
  }
  return clientOver({ ...transport, submit: (...args) => transport.submit(...args).catch(auditAndRethrow) }, settings);
}
