// E2B's code interpreter. Its contexts are the session's, as the MCP server's are.
import { randomUUID } from 'node:crypto';
import {
  absolutePath,
  type CodeContext,
  codeContextSchema,
  codeJob,
  Execution,
  endInterpreterJob,
  enterJob,
  errorLine,
  executeSchema,
  HOME,
  inAscii,
  languageNamed,
  lineOf,
  newContextSchema,
  sandboxStatusOf,
} from '@execfleet/dialects/e2b';
import { CONTEXTS_PER_SESSION, ExecfleetError, isExecfleetError, quote } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { GatewayContext } from '../../context.ts';
import { callerOf } from '../../http/auth.ts';
import { closeSignal } from '../../http/close-signal.ts';
import { errorHandlerFor } from '../../http/error-handler.ts';
import type { Share } from '../../limits/budget.ts';
import { authenticateFor, recordOf } from './access.ts';
import { executionLines } from './execution-lines.ts';
import { type Jobs, jobsFor } from './jobs.ts';
import { awake } from './lifecycle.ts';
import { type Framing, sendMessages } from './message-stream.ts';
import { note, openSessionOf, type SandboxRecord } from './records.ts';
import { readRequest, withRequest } from './requests.ts';

const NOTE_PREFIX = 'context:';
const MAX_STATUS_TEXT = 500;

const DEFAULT_CONTEXTS = codeContextSchema.shape.language.options.map(
  (language): CodeContext => ({ id: language, language, cwd: HOME, name: `e2b-${language}` }),
);

/** The SDK takes any error in the stream for the code's own, so a fault of the fleet breaks the connection. */
const JSON_LINES: Framing<string | Buffer> = {
  contentType: 'application/x-ndjson',
  keepAlive: lineOf({ type: 'keepalive' }),
  encode: (text) => text,
  last(error) {
    if (!error) return lineOf({ type: 'end_of_execution' });
    return ['evicted', 'too_large'].includes(error.code) ? errorLine('OutputError', error.message) : undefined;
  },
};

const onError = errorHandlerFor((error) => ({ status: sandboxStatusOf(error), body: { message: error.message } }));

type ById = { Params: { id: string } };

export function addInterpreterRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const { store } = gateway;
  // For most statuses the SDK shows only the status line.
  app.setErrorHandler((thrown, request, reply) => {
    if (isExecfleetError(thrown)) reply.raw.statusMessage = inAscii(thrown.message).slice(0, MAX_STATUS_TEXT);
    onError(thrown, request, reply);
  });

  app.post('/execute', { onRequest: authenticateFor(gateway, 'envd') }, (request, reply) =>
    gateway.budgets.results.use(callerOf(request).claims.sub, closeSignal(reply), (room) =>
      sendMessages(gateway, reply, JSON_LINES, (jobs, share) => execute(reply, jobs, share, room)),
    ),
  );

  async function* execute(
    reply: FastifyReply,
    jobs: Jobs,
    share: Share,
    room: Share,
  ): AsyncGenerator<Buffer | undefined, void> {
    const id = await withRequest(gateway, reply, { schema: executeSchema }, async (asked) => {
      const sandbox = await awake(jobs, recordOf(reply.request));
      const context = contextOf(sandbox, asked.context_id ?? languageNamed(asked.language));
      return jobs.submit({ ...codeJob(context, asked.code, asked.env_vars), session: sandbox.session }, { live: true });
    });
    try {
      await jobs.started(id);
      yield undefined;
      const execution = new Execution();
      yield* executionLines(execution, jobs.output(id, share), room);
      yield* execution.end(await jobs.result(id, share));
    } finally {
      // Code that nobody waits for any more would keep its context busy.
      await jobs.cancel(id).catch(() => {});
    }
  }

  // The SDK sends these routes no other token.
  const options = { onRequest: authenticateFor(gateway, 'traffic') };
  async function begin(reply: FastifyReply): Promise<[Jobs, SandboxRecord]> {
    const jobs = jobsFor(gateway, reply);
    const sandbox = await awake(jobs, recordOf(reply.request));
    await openSessionOf(store, sandbox);
    return [jobs, sandbox];
  }

  app.get('/contexts', options, async (_, reply) => contextsOf((await begin(reply))[1]).map(viewOf));

  app.post('/contexts', options, async (_, reply) => {
    const { language, cwd } = await readRequest(gateway, reply, newContextSchema);
    const [jobs, sandbox] = await begin(reply);
    if (contextsOf(sandbox).length >= CONTEXTS_PER_SESSION)
      throw new ExecfleetError(
        'queue_full',
        `a sandbox has ${CONTEXTS_PER_SESSION} contexts at most; remove one first`,
      );
    return viewOf(
      await start(jobs, sandbox, {
        id: randomUUID(),
        language: languageNamed(language),
        cwd: absolutePath(cwd, 'job'),
      }),
    );
  });

  app.post<ById>('/contexts/:id/restart', options, async ({ params }, reply) => {
    const [jobs, sandbox] = await begin(reply);
    const context = contextOf(sandbox, params.id);
    await stop(jobs, sandbox, context);
    await start(jobs, sandbox, context);
    return reply.code(204).send();
  });

  // A default context is there again afterwards, with nothing in it.
  app.delete<ById>('/contexts/:id', options, async ({ params }, reply) => {
    const [jobs, sandbox] = await begin(reply);
    const context = contextOf(sandbox, params.id);
    await stop(jobs, sandbox, context);
    const fresh = context.id === context.language ? { ...context, name: randomUUID() } : undefined;
    await note(store, sandbox, { [NOTE_PREFIX + context.id]: fresh });
    return reply.code(204).send();
  });
}

function contextsOf({ others }: SandboxRecord): CodeContext[] {
  const noted = Object.entries(others).flatMap(([name, json = '']) =>
    name.startsWith(NOTE_PREFIX) ? [codeContextSchema.parse(JSON.parse(json))] : [],
  );
  return [...new Map([...DEFAULT_CONTEXTS, ...noted].map((context) => [context.id, context])).values()];
}

function contextOf(sandbox: SandboxRecord, id: string): CodeContext {
  const context = contextsOf(sandbox).find((each) => each.id === id);
  if (!context) throw new ExecfleetError('not_found', `the sandbox has no context ${quote(id)}; a pause ends them all`);
  return context;
}

function viewOf({ id, language, cwd }: CodeContext): object {
  return { id, language, cwd };
}

async function start(jobs: Jobs, sandbox: SandboxRecord, asked: Omit<CodeContext, 'name'>): Promise<CodeContext> {
  const context = { ...asked, name: randomUUID() };
  try {
    await jobs.run({ ...enterJob(context), session: sandbox.session });
    await note(jobs.gateway.store, sandbox, { [NOTE_PREFIX + context.id]: context });
    return context;
  } catch (error) {
    await stop(jobs, sandbox, context).catch(() => {});
    throw error;
  }
}

/** Code that is still running there is cancelled first, since a context takes one job at a time. */
async function stop(jobs: Jobs, sandbox: SandboxRecord, context: CodeContext): Promise<void> {
  const { jobs: ids = [] } = await openSessionOf(jobs.gateway.store, sandbox);
  for await (const [id, job] of jobs.unfinished(ids)) if (job.context === context.name) await jobs.cancel(id);
  if (context.language !== 'python') return;
  await jobs.ended(await jobs.submit({ ...endInterpreterJob(context), session: sandbox.session }));
}
