import {
  answerToolCall,
  executeJob,
  executeRefusal,
  executeResponse,
  parseExecuteRequest,
  toolCallFailure,
} from '@execfleet/dialects';
import { type Claims, EXECUTE_TIMEOUT_S, httpStatusOf, type JobError, MIB, WORKSPACE } from '@execfleet/protocol';
import type { FastifyInstance, FastifyRequest, FastifySchema } from 'fastify';
import { receiveBody, tooManyBodies, withBody } from '../bodies/receive-body.ts';
import type { GatewayContext } from '../context.ts';
import { authenticate, callerOf, identify } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import { type ErrorFormat, errorHandlerFor, setStatus } from '../http/error-handler.ts';
import { auditRefusal } from '../http/refusals.ts';
import { respondWithJson } from '../responses/json-response.ts';
import { runnerFor } from './run.ts';

/**
 * Until its token has been read, a request is counted against one of these subjects, whose names no token can have.
 * There are two so that a few very large bodies cannot block the small ones.
 */
const ANONYMOUS_SUBJECTS = { small: '', large: '\0' };
const SMALL_BODY_BYTES = MIB;

const executeErrorFormat: ErrorFormat = (error) => executeRefusal(error);
const toolErrorFormat: ErrorFormat = (error, request) => ({
  status: httpStatusOf(error),
  body: toolCallFailure(request.body, error).answer,
});

const SCHEMAS = {
  execute: {
    operationId: 'execute',
    summary: 'Run a command through the executor API',
    request: { body: 'ExecuteRequest' },
    security: [],
  },
  callTool: {
    operationId: 'callTool',
    summary: 'Call the Exec tool or the shell tool',
    request: { body: 'ToolCall' },
  },
} satisfies Record<string, FastifySchema>;

export function addFormatRoutes(app: FastifyInstance, context: GatewayContext): void {
  // The executor API sends its token in the body, so the body must be read before the caller is known.
  app.post(
    '/execute',
    { schema: SCHEMAS.execute, errorHandler: errorHandlerFor(executeErrorFormat) },
    async (http, reply) => {
      const sender = await senderOf(context, http);
      const anonymous =
        Number(http.headers['content-length']) <= SMALL_BODY_BYTES
          ? ANONYMOUS_SUBJECTS.small
          : ANONYMOUS_SUBJECTS.large;
      return context.budgets.bodies.use(sender ?? anonymous, closeSignal(reply), async (share) => {
        const scanner = await receiveBody(context, reply, share, { isAnonymous: sender === undefined });
        // Check the token before parsing a costly body, so that an unauthenticated client cannot use up CPU time.
        const known = scanner.isCostly ? await identify(context, http, scanner.token ?? '') : undefined;
        if (known) {
          if (!share.transferTo(known.claims.sub)) throw tooManyBodies();
          await context.schedulers.cpu.waitForTurn(known.claims.sub, closeSignal(reply));
        }
        const request = parseExecuteRequest(scanner.parse());
        const isKnown = known?.token === request.capability_token;
        const { claims } = isKnown ? known : await identify(context, http, request.capability_token);
        await respondWithJson(context, reply, async (pending) => {
          const job = executeJob(request, executeTimeoutMs(context, claims));
          const { status, body } = executeResponse(request, await runnerFor(context, reply, pending).run(job));
          setStatus(reply, status);
          return body;
        });
      });
    },
  );

  const toolCall = {
    schema: SCHEMAS.callTool,
    onRequest: authenticate(context),
    errorHandler: errorHandlerFor(toolErrorFormat),
  };
  app.post('/tools/call', toolCall, (request, reply) =>
    withBody(context, reply, {}, (body) =>
      respondWithJson(context, reply, async (pending) => {
        request.body = body;
        const workspace = context.policy?.guard.workspace;
        const shell = {
          workspace: workspace === WORKSPACE ? undefined : workspace,
          timeoutMs: context.policy?.shellToolTimeoutMs,
        };
        const toolbox = { runner: runnerFor(context, reply, pending), enabled: context.tools, shell };
        const called = await answerToolCall(toolbox, body);
        if (called.error) await auditRefusal(context, reply, called.error);
        setStatus(reply, toolStatus(called.error));
        return called.answer;
      }),
    ),
  );
}

/**
 * A token in the header is optional here. It lets a large body use its subject's budget instead of the anonymous one.
 */
function senderOf(context: GatewayContext, request: FastifyRequest): Promise<string | undefined> | undefined {
  if (request.headers.authorization === undefined) return undefined;
  return authenticate(context)(request).then(
    () => callerOf(request).claims.sub,
    () => undefined,
  );
}

/** The default timeout, lowered to any ceiling so that a request which sets none is not refused. */
function executeTimeoutMs({ executeTimeoutMs: configured, policy }: GatewayContext, claims: Claims): number {
  const wanted = configured ?? policy?.defaults.timeoutMs ?? EXECUTE_TIMEOUT_S.default * 1000;
  return Math.min(
    wanted,
    EXECUTE_TIMEOUT_S.max * 1000,
    policy?.ceilings.timeoutMs ?? Infinity,
    claims.limits?.timeoutMs ?? Infinity,
  );
}

// When a well-formed call is denied, the denial is the tool's answer for the model to read, so the status is 200.
function toolStatus(error: JobError | null | undefined): number {
  const status = error ? httpStatusOf(error) : 200;
  return status === 403 || status === 422 ? 200 : status;
}
