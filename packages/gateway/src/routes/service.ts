// Routes that need no token.
import { executeRequestSchema } from '@execfleet/dialects';
import { CAPABILITIES, DEFAULT_LIMITS, ExecfleetError } from '@execfleet/protocol';
import type { FastifyInstance, FastifySchema } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { auditRefusals } from '../http/refusals.ts';

const SCHEMAS = {
  getReadiness: {
    operationId: 'getReadiness',
    summary: 'Check that the gateway can accept jobs',
    errors: [503],
    security: [],
  },
  getCapabilities: {
    operationId: 'getCapabilities',
    summary: 'Read what the fleet offers',
    security: [],
  },
} satisfies Record<string, FastifySchema>;

export function addServiceRoutes(app: FastifyInstance, context: GatewayContext): void {
  auditRefusals(app, context);

  // Ready means that jobs can be accepted. No worker is required, because jobs wait for one.
  app.get('/ready', { schema: SCHEMAS.getReadiness }, async () => {
    const { workers } = await context.store.status();
    if (!context.isWriting()) throw new ExecfleetError('unavailable', 'Redis answers, but is not taking writes');
    return { status: 'ready', workers: workers.length };
  });

  app.get('/capabilities', { schema: SCHEMAS.getCapabilities }, async () => capabilitiesOf(context));
}

function capabilitiesOf({ policy, tools }: GatewayContext): object {
  return {
    capabilities: CAPABILITIES,
    action_types: executeRequestSchema.shape.action_type.options,
    tools,
    allowed_commands: policy?.commands.map(({ name }) => name) ?? null,
    defaults: policy ? { ...DEFAULT_LIMITS, ...policy.defaults } : null,
    ceilings: policy?.ceilings ?? null,
  };
}
