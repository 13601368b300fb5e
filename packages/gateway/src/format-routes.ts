import {
  answerToolCall,
  executeJob,
  executeRefusal,
  executeResponse,
  parseExecuteRequest,
  toolCallFailure,
} from '@execfleet/dialects';
import { type Claims, EXECUTE_TIMEOUT_S, httpStatusOf, type JobError, WORKSPACE } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import { authenticate, callerOf, type GatewayContext, identify, runnerFor } from './context.ts';
import { type Failure, failIn, respond } from './failures.ts';

const executeFailure: Failure = (error) => executeRefusal(error);
const toolFailure: Failure = (error, request) => ({
  status: httpStatusOf(error),
  body: toolCallFailure(request.body, error).answer,
});

export function addFormatRoutes(app: FastifyInstance, context: GatewayContext): void {
  app.post('/execute', { errorHandler: failIn(executeFailure) }, async ({ body }, reply) => {
    const request = parseExecuteRequest(body);
    const caller = await identify(context, request.capability_token);
    const result = await runnerFor(context, caller, reply).run(
      executeJob(request, executeTimeoutMs(context, caller.claims)),
    );
    const response = executeResponse(request, result);
    return respond(reply, response.status, response.body);
  });

  app.post(
    '/tools/call',
    { onRequest: authenticate(context), errorHandler: failIn(toolFailure) },
    async (request, reply) => {
      const workspace = context.policy?.guard.workspace;
      const shell = {
        workspace: workspace === WORKSPACE ? undefined : workspace,
        timeoutMs: context.policy?.shellToolTimeoutMs,
      };
      const toolbox = { runner: runnerFor(context, callerOf(request), reply), enabled: context.tools, shell };
      const { answer, error } = await answerToolCall(toolbox, request.body);
      return respond(reply, toolStatus(error), answer);
    },
  );
}

/** A default, and so it gives way to a lower ceiling. */
function executeTimeoutMs({ executeTimeoutMs: configured, policy }: GatewayContext, claims: Claims): number {
  const wanted = configured ?? policy?.defaults.timeoutMs ?? EXECUTE_TIMEOUT_S.default * 1000;
  return Math.min(
    wanted,
    EXECUTE_TIMEOUT_S.max * 1000,
    policy?.ceilings.timeoutMs ?? Infinity,
    claims.limits?.timeoutMs ?? Infinity,
  );
}

// A verdict on a sound call is the tool's answer, for the model to read, and not a failure of the request.
function toolStatus(error: JobError | null | undefined): number {
  const status = error ? httpStatusOf(error) : 200;
  return status === 403 || status === 422 ? 200 : status;
}
