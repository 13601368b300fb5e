import { type SessionStatus, sessionListSchema, sessionStatusSchema } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { type GatewayClient, pathSegment } from './gateway-client.ts';
import type { SessionAccess } from './transport.ts';

export function httpSessions(gateway: GatewayClient, token: () => string, longPollS: number): SessionAccess {
  const pathOf = (id: string): string => `/v1/sessions/${pathSegment(id)}`;
  const read = async (id: string, waitS = 0, signal?: AbortSignal): Promise<SessionStatus> =>
    gateway.json(`${pathOf(id)}?wait=${waitS}`, sessionStatusSchema, { token: token(), heldMs: waitS * 1000, signal });
  return {
    list: async () => (await gateway.json('/v1/sessions', sessionListSchema, { token: token() })).sessions,
    read: (id) => read(id),
    async awaitOpen(id, signal) {
      for (;;) {
        const status = await throughOutages(
          () => read(id, longPollS, signal),
          `ask for the session ${id} when it is back`,
          signal,
        );
        if (status.state !== 'waiting') return status;
      }
    },
    requestClose: async (id) => gateway.json(`${pathOf(id)}/close`, sessionStatusSchema, { token: token(), body: {} }),
  };
}
