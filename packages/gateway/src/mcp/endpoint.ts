import { Readable } from 'node:stream';
import { type CommandSettings, Conversation, createServer } from '@execfleet/mcp-tools';
import { isPlainObject, KIB } from '@execfleet/protocol';
import { createMcpHandler } from '@modelcontextprotocol/server';
import type { FastifyReply, FastifyRequest } from 'fastify';
import manifest from '../../../../package.json' with { type: 'json' };
import type { GatewayContext } from '../context.ts';
import { callerOf } from '../http/auth.ts';
import { abortOnClose } from '../http/close-signal.ts';
import type { Share } from '../limits/budget.ts';
import { ResponseWriter } from '../responses/response-writer.ts';
import { clientFor } from './caller-client.ts';

/** Forgetting one loses only the news that its session has ended. */
const REMEMBERED_CONVERSATIONS = 500;
/** About what a request's server and tools take. */
const REQUEST_BYTES = 256 * KIB;

interface Remembered {
  conversation: Conversation;
  /** The calls that are under way, each with its client's id for it. */
  calls: Map<AbortController, unknown>;
}

export class McpEndpoint {
  readonly #context: GatewayContext;
  /** The least recently used comes first. */
  readonly #remembered = new Map<string, Remembered>();

  constructor(context: GatewayContext) {
    this.#context = context;
  }

  async answer(reply: FastifyReply, body: unknown, workspace: string, settings: CommandSettings): Promise<void> {
    const { budgets, drain } = this.#context;
    const subject = callerOf(reply.request).claims.sub;
    const { conversation, calls } = this.#recall(subject, workspace, settings);
    const { id, method, params }: Record<string, unknown> = isPlainObject(body) ? body : {};
    // A client of an older revision cancels in a request of its own, and keeps the call's open.
    if (method === 'notifications/cancelled' && isPlainObject(params)) {
      // Two clients may have chosen the same id, and then neither's call is stopped.
      const [only, another] = [...calls].filter(([, each]) => each === params.requestId);
      if (!another) only?.[0].abort();
    }
    const ending = abortOnClose(reply, drain.forcedStop);
    const { signal } = ending;
    if (method === 'tools/call') calls.set(ending, id);
    try {
      await budgets.streams.use(subject, signal, async (own) => {
        await own.reserve(REQUEST_BYTES);
        await budgets.responses.use(subject, signal, (share) => this.#serve(reply, body, conversation, share, signal));
      });
    } finally {
      calls.delete(ending);
    }
  }

  async #serve(
    reply: FastifyReply,
    body: unknown,
    conversation: Conversation,
    share: Share,
    signal: AbortSignal,
  ): Promise<void> {
    const caller = callerOf(reply.request);
    const config = {
      client: clientFor(this.#context.store, caller, share),
      claims: caller.claims,
      conversation,
      version: manifest.version,
      warn: (message: string) => reply.log.debug(message),
    };
    // Always a stream, whose heartbeats keep a proxy from closing a long call.
    const handler = createMcpHandler(() => createServer(config), {
      responseMode: 'sse',
      keepAliveMs: this.#context.heartbeatMs,
    });
    try {
      const response = await handler.fetch(asRequest(reply.request, signal), { parsedBody: body });
      await send(new ResponseWriter(this.#context, reply, share), reply, response, signal);
    } finally {
      await handler.close();
    }
  }

  #recall(subject: string, workspace: string, settings: CommandSettings): Remembered {
    const key = JSON.stringify([subject, workspace, settings.image, settings.user, settings.persist]);
    const found = this.#remembered.get(key) ?? {
      conversation: new Conversation(workspace, settings),
      calls: new Map(),
    };
    this.#remembered.delete(key);
    const [oldest = ''] = this.#remembered.set(key, found).keys();
    if (this.#remembered.size > REMEMBERED_CONVERSATIONS) this.#remembered.delete(oldest);
    return found;
  }
}

function asRequest({ raw }: FastifyRequest, signal: AbortSignal): Request {
  const headers = Object.entries(raw.headers).flatMap(([name, value]): [string, string][] =>
    typeof value === 'string' && name !== 'authorization' && !name.startsWith(':') ? [[name, value]] : [],
  );
  return new Request('http://localhost/mcp', { method: 'POST', headers, signal });
}

async function send(
  writer: ResponseWriter,
  reply: FastifyReply,
  response: Response,
  signal: AbortSignal,
): Promise<void> {
  const type = response.headers.get('content-type') ?? 'application/json';
  reply.code(response.status);
  writer.beginUnbuffered(type);
  const stream = response.body && Readable.fromWeb(response.body, { signal });
  try {
    for await (const piece of stream ?? []) await writer.write(piece);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    writer.end();
  }
}
