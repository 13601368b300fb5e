import {
  callbackSecretSchema,
  callbackStatusSchema,
  jobCountsSchema,
  tagCancellationSchema,
  taggedPageSchema,
  usagePageSchema,
} from '@execfleet/protocol';
import { type GatewayClient, pathSegment } from './gateway-client.ts';
import type { OrchestrationAccess } from './transport.ts';

/** A cancel marks every job before it answers. */
const CANCEL_MS = 45_000;

export function httpOrchestration(gateway: GatewayClient, token: () => string): OrchestrationAccess {
  const secret = async (body?: object): Promise<string> =>
    (await gateway.json('/v1/callbacks/secret', callbackSecretSchema, { token: token(), body })).secret;
  return {
    // Parsed again, to leave out the fields that only a gateway has.
    listTagged: async (query) =>
      taggedPageSchema.parse(await gateway.json(withQuery('/v1/jobs', query), taggedPageSchema, { token: token() })),
    countTagged: async (which) => gateway.json(withQuery('/v1/jobs/count', which), jobCountsSchema, { token: token() }),
    cancelTagged: async (which) =>
      gateway.json(withQuery('/v1/jobs/cancel', which), tagCancellationSchema, {
        token: token(),
        body: {},
        heldMs: CANCEL_MS,
      }),
    callbackStatus: async (id) =>
      gateway.json(`/v1/jobs/${pathSegment(id)}/callback`, callbackStatusSchema, { token: token() }),
    callbackSecret: () => secret(),
    rotateCallbackSecret: (given) => secret({ secret: given }),
    usage: async (query) => gateway.json(withQuery('/v1/usage', query), usagePageSchema, { token: token() }),
  };
}

function withQuery(path: string, query: Record<string, string | number | boolean | undefined>): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
  return `${path}?${search}`;
}
