// SandboxFusion's `run_code`. Its clients score every error but 504 as a failed test, so whatever is not the fault of
// the request or of the program is answered with 504.
import { setTimeout as delay } from 'node:timers/promises';
import {
  InvalidRunCode,
  languageNameOf,
  parseRunCode,
  patienceOf,
  type RunCodeRequest,
  runCode,
  unknownLanguage,
} from '@execfleet/dialects';
import { BUILT_IN_LANGUAGES } from '@execfleet/policy';
import {
  bytesOf,
  ExecfleetError,
  httpStatusOf,
  isExecfleetError,
  type JobInput,
  type Language,
  parseJobWithContents,
  type Result,
} from '@execfleet/protocol';
import { OUTAGE_RETRY_MS, throughOutages, unlessAborted } from '@execfleet/runtime';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { withBody } from '../bodies/receive-body.ts';
import { callerOf, identify } from '../http/auth.ts';
import { type ErrorFormat, errorHandlerFor } from '../http/error-handler.ts';
import { auditRefusal } from '../http/refusals.ts';
import type { Share } from '../limits/budget.ts';
import { readJobStatus } from '../responses/job-status.ts';
import { respondWithJson } from '../responses/json-response.ts';
import { deadlineFor } from './deadline.ts';
import type { DialectContext } from './dialect-context.ts';

/** A file is held as base64 and as bytes, and then in the next job or in the answer. */
const COPIES_OF_A_FILE = 3;
/** Less than any client waits. */
const IDENTIFY_MS = 8000;

const TOO_LATE = new ExecfleetError('unavailable', 'the fleet could not run the program in time; try again');

const errorFormat: ErrorFormat = (error) => {
  const status = httpStatusOf(error);
  if (status === 400)
    return { status: 422, body: { detail: new InvalidRunCode({ path: [], message: error.message }).detail } };
  return { status: [401, 403, 404, 413].includes(status) ? status : 504, body: { detail: error.message } };
};

export function addSandboxFusionRoutes(app: FastifyInstance, context: DialectContext): void {
  const handleError = errorHandlerFor(errorFormat);
  app.addHook('onError', async (_, reply, thrown) => {
    if (thrown instanceof InvalidRunCode)
      await auditRefusal(context.gateway, reply, { code: 'invalid_args', message: thrown.message });
  });
  app.setErrorHandler((thrown, request, reply) => {
    if (thrown instanceof InvalidRunCode) return void reply.code(422).send({ detail: thrown.detail });
    const isExpected = isExecfleetError(thrown) || Number(Reflect.get(Object(thrown), 'statusCode')) < 500;
    if (!isExpected) request.log.error({ err: thrown }, 'request failed');
    handleError(
      isExpected ? thrown : new ExecfleetError('unavailable', 'the gateway failed; its log says why'),
      request,
      reply,
    );
  });

  async function onRequest(request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const token = tokenOf(request);
    const signal = deadlineFor(context.gateway, reply, IDENTIFY_MS, TOO_LATE);
    await patiently(() => identify(context.gateway, request, token), signal);
  }

  // These clients are given only a URL, so the token may be in its path.
  for (const base of ['', '/:token']) {
    app.get(`${base}/v1/ping`, { onRequest }, async (_, reply) => reply.type('application/json').send('"pong"'));
    app.post(`${base}/run_code`, { onRequest }, (_, reply) =>
      withBody(context.gateway, reply, { hasInputs: true }, (body) => answer(context, reply, parseRunCode(body))),
    );
  }
}

function tokenOf({ params, headers }: FastifyRequest): string {
  const [, scheme = '', credentials = ''] = /^(Bearer|Basic) +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
  // A URL's user part arrives as Basic, with the token as its password or as its only name.
  const [user, ...password] = Buffer.from(credentials, 'base64').toString().split(':');
  const inHeader = scheme.toLowerCase() === 'basic' ? password.join(':') || user : credentials;
  const token: unknown = Reflect.get(Object(params), 'token') ?? inHeader;
  if (typeof token === 'string' && token !== '') return token;
  throw new ExecfleetError('unauthenticated', 'put a token in the URL, as in /sandboxfusion/TOKEN/run_code');
}

function answer(context: DialectContext, reply: FastifyReply, request: RunCodeRequest): Promise<void> {
  const signal = deadlineFor(context.gateway, reply, patienceOf(request), TOO_LATE);
  return respondWithJson(context.gateway, reply, async ({ share }) => {
    const language = await findLanguage(context, reply, request, signal);
    return unlessAborted(
      runCode(request, language, (job) => runJob(context, reply, job, share, signal)),
      signal,
    );
  });
}

async function findLanguage(
  { gateway, languages }: DialectContext,
  reply: FastifyReply,
  request: RunCodeRequest,
  signal: AbortSignal,
): Promise<Language> {
  const name = languageNameOf(request);
  for (;;) {
    const offered = await patiently(() => languages.for(callerOf(reply.request)), signal);
    const language = offered?.find((each) => each.name === name);
    if (language) return language;
    if (offered && !languages.mayCome((each) => each.name === name)) {
      const unknown = unknownLanguage(request, offered);
      // That the fleet lacks a worker for one of its own languages is no fault of the request.
      const isKnown = BUILT_IN_LANGUAGES.has(name) || gateway.policy?.languages.has(name);
      throw isKnown ? new ExecfleetError('unavailable', unknown.detail[0]?.msg ?? '') : unknown;
    }
    await delay(OUTAGE_RETRY_MS);
  }
}

async function runJob(
  { gateway: { store }, admissions }: DialectContext,
  reply: FastifyReply,
  job: JobInput,
  share: Share,
  signal: AbortSignal,
): Promise<Result> {
  const subject = callerOf(reply.request).claims.sub;
  const id = await admissions.admit(reply, parseJobWithContents(job), signal);
  reply.header('x-job-id', id);
  share.resize(0);
  try {
    const ended = await store.awaitEnd({ id, subject }, signal);
    return await patiently(async () => {
      const status = await readJobStatus(store, ended, share);
      if (status.state !== 'finished') throw new ExecfleetError('unavailable', `the record of job ${id} is damaged`);
      const { steps: [step] = [] } = status.result;
      const bytes =
        2 * ((step?.stdout.length ?? 0) + (step?.stderr.length ?? 0)) + COPIES_OF_A_FILE * bytesOf(status.result);
      // The estimate is given back, since a compiled program may now wait long for room in the queue.
      if (bytes > ended.resultBytes) await share.reserve(bytes);
      else share.resize(bytes);
      return store.withContents(status.result);
    }, signal);
  } catch (error) {
    // Nobody will read its result. A job that compiles goes on, since the client's next try will want it.
    if (job.idempotencyKey === undefined) store.cancel(id, subject).catch(() => {});
    // Redis has lost the job.
    throw isExecfleetError(error, 'not_found') ? new ExecfleetError('unavailable', error.message) : error;
  }
}

function patiently<Value>(read: () => Promise<Value>, signal: AbortSignal): Promise<Value> {
  const unlessLate = (): Promise<Value> => (signal.aborted ? Promise.reject(signal.reason) : read());
  return throughOutages(unlessLate, 'try again later', signal);
}
