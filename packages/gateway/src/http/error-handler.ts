import type { IncomingMessage } from 'node:http';
import {
  type ErrorCode,
  errnoOf,
  httpStatusOf,
  isExecfleetError,
  type JobError,
  KIB,
  MIB,
  messageOf,
} from '@execfleet/protocol';
import type { FastifyBaseLogger, FastifyReply, FastifyRequest } from 'fastify';

const MAX_DISCARDED_BYTES = 256 * MIB;
/** Stop waiting for the rest of a body after the client has sent almost nothing for this long. */
const SILENCE_MS = 2000;

export type ErrorFormat = (error: JobError, request: FastifyRequest) => { status: number; body: object };

export const nativeErrorFormat: ErrorFormat = (error) => ({ status: httpStatusOf(error), body: { error } });

const errorCodes = new WeakMap<FastifyRequest, ErrorCode>();

export function errorCodeOf(request: FastifyRequest): ErrorCode | undefined {
  return errorCodes.get(request);
}

/** An error handler that reports every failure in the given format, including Fastify's own errors. */
export function errorHandlerFor(
  format: ErrorFormat,
): (thrown: unknown, request: FastifyRequest, reply: FastifyReply) => void {
  return (thrown, request, reply) => {
    const error = jobErrorOf(thrown);
    errorCodes.set(request, error?.code ?? 'unavailable');
    if (error) request.log.info({ code: error.code, reason: error.message }, 'request refused');
    else request.log.error({ err: thrown }, 'request failed');
    const { status, body } = format(
      error ?? { code: 'unavailable', message: 'the gateway failed; its log says why' },
      request,
    );
    afterBody(request.raw, [400, 413, 429].includes(status) || request.raw.readableDidRead, (isWhole) => {
      if (!isWhole) reply.header('connection', 'close');
      setStatus(reply, error ? status : 500).send(body);
    });
  };
}

// Discards the rest of the body first. A client that is still sending would otherwise get a broken pipe instead of the
// error.
function afterBody(request: IncomingMessage, mustWait: boolean, answer: (isWhole: boolean) => void): void {
  if (!mustWait || request.complete || request.destroyed) return void answer(true);
  let discarded = 0;
  const silence = setTimeout(done, SILENCE_MS);
  function discard(chunk: Buffer): void {
    discarded += chunk.length;
    if (discarded > MAX_DISCARDED_BYTES) done();
    else if (chunk.length >= KIB) silence.refresh();
  }
  function done(): void {
    clearTimeout(silence);
    request.off('data', discard).off('end', done).off('close', done);
    answer(request.complete);
  }
  request.on('data', discard).once('end', done).once('close', done).resume();
}

/** Sets the status and the headers that belong to it. Does nothing once the headers have been sent. */
export function setStatus(reply: FastifyReply, status: number): FastifyReply {
  if (reply.raw.headersSent) return reply;
  if (status === 429 || status === 503) reply.header('retry-after', '1');
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  return reply.code(status);
}

/** For a response that has begun, and so must carry its error itself. */
export function reportedErrorOf(thrown: unknown, log: Pick<FastifyBaseLogger, 'error'>): JobError {
  if (isExecfleetError(thrown)) return thrown.toJSON();
  log.error({ err: thrown }, 'a stream failed');
  return { code: 'unavailable', message: 'the stream failed', lasting: true };
}

function jobErrorOf(thrown: unknown): JobError | undefined {
  if (isExecfleetError(thrown)) return thrown.toJSON();
  const status = thrown instanceof Error && 'statusCode' in thrown ? Number(thrown.statusCode) : 500;
  // Fastify's own message quotes the URL, which may hold a token.
  if (errnoOf(thrown) === 'FST_ERR_BAD_URL') return { code: 'invalid_args', message: 'the URL has a bad % escape' };
  return status < 500 ? { code: 'invalid_args', message: messageOf(thrown) } : undefined;
}
