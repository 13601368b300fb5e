// The MCP server's tools over streamable HTTP. Each request is complete in itself, so any gateway can take it.
import { jobFieldsSchema, nameSchema, parseOrThrow } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { authenticate } from '../http/auth.ts';
import type { McpEndpoint } from '../mcp/endpoint.ts';

const querySchema = jobFieldsSchema
  .pick({ image: true, user: true, persist: true })
  .extend({ workspace: nameSchema.default('mcp') });

export function addMcpRoute(app: FastifyInstance, context: GatewayContext): void {
  let endpoint: Promise<McpEndpoint> | undefined;
  // The protocol has a description of its own, so it is left out of the OpenAPI document.
  const options = { schema: { hide: true }, onRequest: authenticate(context) };

  app.post('/mcp', options, async (request, reply) => {
    const { workspace, ...settings } = parseOrThrow(querySchema, request.query, 'the query');
    // Most gateways never need it.
    endpoint ??= import('../mcp/endpoint.ts').then(({ McpEndpoint }) => new McpEndpoint(context));
    await withBody(context, reply, {}, async (body) => (await endpoint)?.answer(reply, body, workspace, settings));
    return reply;
  });
  // Clients ask for a stream of the server's own messages, and this tells them that there is none.
  app.route({
    ...options,
    method: ['GET', 'DELETE'],
    url: '/mcp',
    handler: (_, reply) => reply.code(405).header('allow', 'POST').send(),
  });
}
