// The Connect protocol with JSON, in which E2B's SDKs call a sandbox. See https://connectrpc.com/docs/protocol.
import { rpcErrorOf, type User } from '@execfleet/dialects/e2b';
import { type JobError, SESSION_DEFAULTS } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { z } from 'zod';
import type { GatewayContext } from '../../context.ts';
import { callerOf } from '../../http/auth.ts';
import { errorHandlerFor } from '../../http/error-handler.ts';
import type { Share } from '../../limits/budget.ts';
import { respondWithJson } from '../../responses/json-response.ts';
import { recordOf, userOf } from './access.ts';
import { type Jobs, jobsFor } from './jobs.ts';
import { awake } from './lifecycle.ts';
import { type Messages, sendMessages } from './message-stream.ts';
import type { SandboxRecord } from './records.ts';
import { withRequest } from './requests.ts';

const STREAM_TYPE = 'application/connect+json';
/** A frame starts with a byte of flags and four of length. */
const PREFIX_BYTES = 5;
const IS_LAST = 2;

export interface Call {
  jobs: Jobs;
  sandbox: SandboxRecord;
  user: User;
  timeoutMs: number | 'max';
}

const onUnaryError = errorHandlerFor(rpcErrorOf);
const onStreamError = errorHandlerFor((error) => ({ status: 200, body: lastFrame(error) }));

/** The methods of one service. */
export class RpcService {
  readonly #app: FastifyInstance;
  readonly #gateway: GatewayContext;
  readonly #name: string;

  constructor(app: FastifyInstance, gateway: GatewayContext, name: string) {
    this.#app = app;
    this.#gateway = gateway;
    this.#name = name;
  }

  /** `share` pays for what the answer is made from. */
  unary<Schema extends z.ZodType>(
    method: string,
    schema: Schema,
    answer: (request: z.output<Schema>, call: Call, share: Share) => Promise<object>,
    { isFlat = false } = {},
  ): void {
    const gateway = this.#gateway;
    this.#app.post(`/${this.#name}/${method}`, { errorHandler: onUnaryError }, (_, reply) =>
      respondWithJson(gateway, reply, ({ share }) =>
        withRequest(gateway, reply, { schema, isFlat }, async (request) =>
          answer(request, await callOf(gateway, reply), share),
        ),
      ),
    );
  }

  /** `begin` has the request, which is let go before the messages are sent. */
  stream<Schema extends z.ZodType>(
    method: string,
    { schema, keepAlive }: { schema: Schema; keepAlive: object },
    begin: (request: z.output<Schema>, call: Call) => Promise<Messages>,
  ): void {
    const gateway = this.#gateway;
    const framing = {
      contentType: STREAM_TYPE,
      keepAlive,
      encode: (message: object) => frame(0, message),
      last: lastFrame,
    };
    const errorHandler = (thrown: unknown, request: FastifyRequest, reply: FastifyReply): void =>
      onStreamError(thrown, request, reply.type(STREAM_TYPE));
    this.#app.post(`/${this.#name}/${method}`, { errorHandler }, (_, reply) =>
      sendMessages(gateway, reply, framing, async function* (jobs, share) {
        const messages = await withRequest(gateway, reply, { schema, prefixBytes: PREFIX_BYTES }, async (request) =>
          begin(request, await callOf(gateway, reply)),
        );
        yield* messages(jobs, share);
      }),
    );
  }
}

async function callOf(gateway: GatewayContext, reply: FastifyReply): Promise<Call> {
  const { request } = reply;
  const [jobs, user] = [jobsFor(gateway, reply), userOf(request)];
  return { jobs, user, sandbox: await awake(jobs, recordOf(request)), timeoutMs: timeoutOf(gateway, request) };
}

/** Programs pass a huge timeout to mean none, and no command outlasts its sandbox anyway. */
function timeoutOf({ policy }: GatewayContext, request: FastifyRequest): number | 'max' {
  const { maxLifetimeMs } = policy?.sessions ?? SESSION_DEFAULTS;
  const most = Math.min(maxLifetimeMs, callerOf(request).claims.limits?.timeoutMs ?? Infinity);
  const asked = Math.ceil(Number(request.headers['connect-timeout-ms']));
  return asked > 0 && asked < most ? asked : 'max';
}

function frame(flags: number, message: object): Buffer {
  const json = JSON.stringify(message);
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(json));
  bytes.writeUInt8(flags);
  bytes.writeUInt32BE(bytes.write(json, PREFIX_BYTES), 1);
  return bytes;
}

function lastFrame(error?: JobError): Buffer {
  return frame(IS_LAST, error ? { error: rpcErrorOf(error).body } : {});
}
