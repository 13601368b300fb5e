// What a route's `schema` says about it, and how that becomes the JSON Schema that @fastify/swagger reads.
import type { FastifySchema } from 'fastify';
import { z } from 'zod';
import { type ComponentName, componentUri } from './components.ts';

// Fastify validates and serializes by `body`, `querystring` and `response`. Routes use other keys, which it ignores,
// because each route authenticates its caller first and then reads its own body within a memory budget.
declare module 'fastify' {
  interface FastifySchema {
    request?: { path?: z.ZodObject; query?: z.ZodObject; headers?: z.ZodObject; body?: ComponentName };
    /** By the status of each success. Without this, the route answers 200 with JSON. */
    responses?: { 200?: ResponseBody; 202?: ResponseBody };
    errors?: (keyof typeof ERRORS)[];
  }
}

type ResponseBody = ComponentName | { mediaType: string };

const SUCCESSES: Record<string, string> = { 200: 'Success', 202: 'Accepted, but not finished yet' };

const ERRORS = {
  400: 'The request is malformed',
  401: 'The token is missing, forged, expired or revoked',
  403: 'The token does not allow it',
  404: 'It does not exist, or belongs to another subject',
  409: 'The idempotency key belongs to a different job, or the job takes no more input',
  410: 'The stream no longer has the entry',
  413: 'It is too large',
  429: 'The queue is full; see Retry-After',
  503: 'Redis or the blob store is unavailable',
};

export function toSwaggerSchema({
  request: { path, query, headers, body } = {},
  responses = { 200: { mediaType: 'application/json' } },
  errors = [],
  ...rest
}: FastifySchema = {}): FastifySchema {
  return {
    ...rest,
    params: path && z.toJSONSchema(path, { io: 'input' }),
    querystring: query && z.toJSONSchema(query, { io: 'input' }),
    headers: headers && z.toJSONSchema(headers, { io: 'input' }),
    body: body && { $ref: componentUri(body) },
    response: Object.fromEntries([
      ...Object.entries(responses).map(([status, content]) => [status, responseOf(SUCCESSES[status], content)]),
      ...errors.map((status) => [status, responseOf(ERRORS[status], 'Error')]),
    ]),
  };
}

function responseOf(description: string | undefined, body: ResponseBody): object {
  const content =
    typeof body === 'string'
      ? { 'application/json': { schema: { $ref: componentUri(body) } } }
      : { [body.mediaType]: { schema: { type: body.mediaType === 'application/json' ? 'object' : 'string' } } };
  return { description, content };
}
