// Judge0's routes for submissions. A submission's token is its job's id, so any gateway can answer for it.
import {
  InvalidSubmission,
  JUDGE0_BOUNDS,
  NOT_UTF8,
  numberLanguages,
  parseFields,
  parseSubmission,
  submissionJob,
  type ViewOptions,
  viewOf,
} from '@execfleet/dialects';
import { ExecfleetError, isExecfleetError, isPlainObject, type Language } from '@execfleet/protocol';
import type { Peek } from '@execfleet/store';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { tooManyBodies, withBody } from '../../bodies/receive-body.ts';
import { callerOf, peekVisibleJob } from '../../http/auth.ts';
import { closeSignal } from '../../http/close-signal.ts';
import { auditRefusal } from '../../http/refusals.ts';
import type { Share } from '../../limits/budget.ts';
import { readJobStatus } from '../../responses/job-status.ts';
import { respondWithJson } from '../../responses/json-response.ts';
import { deadlineFor } from '../deadline.ts';
import type { DialectContext } from '../dialect-context.ts';

/** For a client that waits for its result anyway, and for the rest of a batch of which a part has been accepted. */
const WAIT_FOR_ROOM_MS = 20_000;
const NO_ROOM = new ExecfleetError('queue_full', 'the queue had no room in time; try again later');

export function addSubmissionRoutes(app: FastifyInstance, context: DialectContext): void {
  // Judge0's own examples end these paths with a slash.
  for (const slash of ['', '/']) {
    app.post(`/submissions${slash}`, (_, reply) => create(context, reply));
    app.post(`/submissions/batch${slash}`, (_, reply) => createBatch(context, reply));
    app.get(`/submissions/batch${slash}`, (_, reply) => showBatch(context, reply));
    app.get<{ Params: { token: string } }>(`/submissions/:token${slash}`, (request, reply) =>
      show(context, reply, request.params.token),
    );
  }
  app.delete('/submissions/:token', () => {
    throw new ExecfleetError('invalid_args', 'delete not allowed');
  });
}

async function create(context: DialectContext, reply: FastifyReply): Promise<unknown> {
  const { gateway } = context;
  const options = viewOptionsOf(reply.request);
  const waits = parameterOf(reply.request, 'wait') === 'true';
  const token = await withBody(gateway, reply, {}, (body) => submit(context, reply, body, waits));
  if (typeof token !== 'string') return reply.code(422).send(token.errors);
  reply.code(201).header('x-job-id', token);
  if (!waits) return reply.send({ token });

  // If the wait is cut short, the answer is the submission as it stands, and the client can poll for the rest.
  const waiting: Peek = { id: token, subject: callerOf(reply.request).claims.sub, state: 'waiting', resultBytes: 0 };
  const job = await gateway.store
    .awaitEnd(waiting, deadlineFor(gateway, reply, Infinity, NO_ROOM))
    .catch(() => gateway.store.peek(token))
    .catch(() => waiting);
  return respondWithJson(
    gateway,
    reply,
    async ({ share }) => viewOf(await readJobStatus(gateway.store, job, share), options) ?? { error: NOT_UTF8, token },
  );
}

function createBatch(context: DialectContext, reply: FastifyReply): Promise<unknown> {
  return withBody(context.gateway, reply, {}, async (body) => {
    const submissions: unknown[] = isPlainObject(body) && Array.isArray(body.submissions) ? body.submissions : [];
    checkBatchSize(submissions);
    const answers: object[] = [];
    let hasAccepted = false;
    for (const submission of submissions) {
      const token: string | { errors: object } = await submit(context, reply, submission, hasAccepted).catch(
        async (error: unknown) => {
          // The tokens of those that were accepted must not be lost.
          if (!hasAccepted || !isExecfleetError(error)) throw error;
          await auditRefusal(context.gateway, reply, error.toJSON());
          return { errors: { error: error.code === 'queue_full' ? 'queue is full' : error.message } };
        },
      );
      hasAccepted ||= typeof token === 'string';
      answers.push(typeof token === 'string' ? { token } : token.errors);
    }
    return reply.code(hasAccepted ? 201 : 422).send(answers);
  });
}

async function show({ gateway }: DialectContext, reply: FastifyReply, token: string): Promise<void> {
  const options = viewOptionsOf(reply.request);
  const job = await peekVisibleJob(gateway, callerOf(reply.request), token);
  return respondWithJson(gateway, reply, async ({ share }) =>
    requireText(viewOf(await readJobStatus(gateway.store, job, share), options)),
  );
}

async function showBatch({ gateway }: DialectContext, reply: FastifyReply): Promise<void> {
  const { request } = reply;
  const options = viewOptionsOf(request);
  const written = String(request.headers.tokens ?? parameterOf(request, 'tokens') ?? '');
  const tokens = written.split(',').flatMap((token) => token.trim() || []);
  checkBatchSize(tokens);
  const jobs = await Promise.all(
    tokens.map((token) => peekVisibleJob(gateway, callerOf(request), token).catch(nullIfMissing)),
  );
  return respondWithJson(gateway, reply, async ({ share }) => {
    await share.reserve(jobs.reduce((sum, job) => sum + (job?.state === 'finished' ? job.resultBytes : 0), 0));
    const reserved: Share = { ...share, async reserve() {} };
    const submissions: unknown[] = [];
    for (const job of jobs) {
      const status = job && (await readJobStatus(gateway.store, job, reserved).catch(nullIfMissing));
      submissions.push(status && requireText(viewOf(status, options)));
    }
    return { submissions };
  });
}

/** Resolves to the job's id, or to what is wrong with the submission. */
function submit(
  { gateway, languages, admissions }: DialectContext,
  reply: FastifyReply,
  body: unknown,
  waitsForRoom: boolean,
): Promise<string | InvalidSubmission> {
  const caller = callerOf(reply.request);
  return gateway.budgets.bodies
    .use(caller.claims.sub, closeSignal(reply), async (share) => {
      const submission = parseSubmission(body, isBase64(reply.request));
      const offered = await languages.for(caller);
      if (!offered) throw new ExecfleetError('unavailable', 'no worker is running, to say which languages there are');
      const hasId = (language: Language) => numberLanguages([language]).some(({ id }) => id === submission.language_id);
      if (!offered.some(hasId) && languages.mayCome(hasId))
        throw new ExecfleetError('unavailable', 'no worker offers that language just now; try again later');
      // A small zip file may hold far more than the body that it came in.
      if (submission.additional_files && !(await share.reserveWithin(JUDGE0_BOUNDS.zipBytes, WAIT_FOR_ROOM_MS)))
        throw tooManyBodies();
      const parsed = await submissionJob(submission, offered);
      if (submission.additional_files) share.resize(parsed.contents.reduce((sum, { length }) => sum + length, 0));
      return admissions.admit(
        reply,
        parsed,
        waitsForRoom ? deadlineFor(gateway, reply, WAIT_FOR_ROOM_MS, NO_ROOM) : undefined,
      );
    })
    .catch(async (error: unknown) => {
      if (!(error instanceof InvalidSubmission)) throw error;
      await auditRefusal(gateway, reply, { code: 'invalid_args', message: error.message });
      return error;
    });
}

function checkBatchSize({ length }: unknown[]): void {
  if (length === 0) throw new ExecfleetError('invalid_args', 'there should be at least one submission in a batch');
  if (length > JUDGE0_BOUNDS.batch)
    throw new ExecfleetError('invalid_args', `a batch may have at most ${JUDGE0_BOUNDS.batch} submissions`);
}

function viewOptionsOf(request: FastifyRequest): ViewOptions {
  return { fields: parseFields(parameterOf(request, 'fields')), isBase64: isBase64(request) };
}

function isBase64(request: FastifyRequest): boolean {
  return parameterOf(request, 'base64_encoded') === 'true';
}

/** Of a parameter that is repeated, the last counts. */
function parameterOf({ query }: FastifyRequest, name: string): string | undefined {
  const value = isPlainObject(query) ? [query[name]].flat().at(-1) : undefined;
  return typeof value === 'string' ? value : undefined;
}

function requireText(view: object | undefined): object {
  if (!view) throw new ExecfleetError('invalid_args', NOT_UTF8);
  return view;
}

function nullIfMissing(error: unknown): null {
  if (isExecfleetError(error, 'not_found')) return null;
  throw error;
}
