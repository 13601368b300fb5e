// Reads E2B's requests, and gives its errors.
import { withoutNulls } from '@execfleet/dialects';
import { controlStatusOf, sandboxStatusOf } from '@execfleet/dialects/e2b';
import { parseBounded, parseOrThrow } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import { withBody } from '../../bodies/receive-body.ts';
import type { GatewayContext } from '../../context.ts';
import { type ErrorFormat, errorHandlerFor } from '../../http/error-handler.ts';

function formatBy(statusOf: (...args: Parameters<ErrorFormat>) => number): ErrorFormat {
  return (error, request) => {
    const status = statusOf(error, request);
    return { status, body: { code: status, message: error.message } };
  };
}

export const onControlError = errorHandlerFor(formatBy(controlStatusOf));

export const onFilesError = errorHandlerFor(formatBy((error, { method }) => sandboxStatusOf(error, method === 'POST')));

interface RequestForm<Schema> {
  schema: Schema;
  prefixBytes?: number;
  /** The schema has no list or map, so the request's text needs no bound but the body's. */
  isFlat?: boolean;
}

/** No body is an empty one. Python's clients send null for what is not given. */
export async function withRequest<Schema extends z.ZodType, Value>(
  gateway: GatewayContext,
  reply: FastifyReply,
  { schema, prefixBytes, isFlat }: RequestForm<Schema>,
  use: (request: z.output<Schema>) => Promise<Value>,
): Promise<Value> {
  const { 'content-length': length = '0', 'transfer-encoding': encoding } = reply.request.headers;
  const parse = (body: unknown) =>
    use((isFlat ? parseOrThrow : parseBounded)(schema, withoutNulls(body), 'the request'));
  return length === '0' && !encoding ? parse({}) : withBody(gateway, reply, { prefixBytes }, parse);
}

/** For a request that is small once it is parsed, and need not count against the budget while it is served. */
export function readRequest<Schema extends z.ZodType>(
  gateway: GatewayContext,
  reply: FastifyReply,
  schema: Schema,
): Promise<z.output<Schema>> {
  return withRequest(gateway, reply, { schema }, async (request) => request);
}
