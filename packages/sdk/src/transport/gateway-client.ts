import { setMaxListeners } from 'node:events';
import { json, text } from 'node:stream/consumers';
import type { Bytes } from '@execfleet/blobs';
import {
  compiledIfHot,
  type ErrorDetails,
  ExecfleetError,
  errnoOf,
  formatBytes,
  isExecfleetError,
  jobErrorSchema,
  messageOf,
} from '@execfleet/protocol';
import type { TraceHeaders } from '@execfleet/telemetry';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { z } from 'zod';
import { bodyUntilAborted } from './response-body.ts';

/** A request's timeout, in addition to the time that the gateway was asked to hold it. */
const DEADLINE_MS = 15_000;
/** A large body extends the timeout, assuming that the connection is at least this fast. */
const SLOWEST_BYTES_PER_MS = 300;

/** What may be on its way between two processes, and so can hold up the next piece of a stream. */
const IN_FLIGHT_BYTES = 16 * 2 ** 20;

const UNEXPECTED_RESPONSE = 'its answer is not one that execfleet gives';

/** Every request ends by aborting, and an error of its own would be slow to make. */
const ENDED = new Error('the request has ended');

const failureSchema = z.object({ error: jobErrorSchema });

export interface RequestOptions {
  token?: string;
  /** Makes it a POST. */
  body?: object;
  /** Makes it a PUT. */
  upload?: { bytes: number; source: Bytes };
  method?: 'DELETE';
  headers?: TraceHeaders & { prefer?: string };
  /** Is called with the headers of a success, before its body has come. */
  onHeaders?: (headers: Headers) => void;
  /** How long the gateway may hold the request before it answers. */
  heldMs?: number;
  signal?: AbortSignal;
}

/** The connection ended partway through a response. Proxies do this, so it does not mean that the gateway is down. */
export class TruncatedResponseError extends ExecfleetError {}

interface Answer {
  headers: Headers;
  body: AsyncIterable<Buffer>;
}

interface PendingRequest {
  signal: AbortSignal;
  /** Restarts the timeout, with extra time for a body of this size. */
  allowFor(bytes: number): void;
  liftDeadline(): void;
  /** Ends the request with this error. */
  fail(error: unknown): void;
  end(): void;
}

/** Requests to one gateway, or to a notary. Its refusals, and any trouble on the way, are thrown as `ExecfleetError`. */
export class GatewayClient {
  readonly #base: string;
  readonly #who: string;
  readonly #closing = new AbortController();

  constructor(url: string, who = 'the gateway') {
    this.#who = who;
    this.#base = url.replace(/\/+$/, '');
    setMaxListeners(0, this.#closing.signal);
  }

  close(): void {
    this.#closing.abort(this.#unavailable('this client has been closed', { lasting: true }));
  }

  async json<Schema extends z.ZodType>(path: string, schema: Schema, call: RequestOptions): Promise<z.output<Schema>> {
    const pending = this.#begin(call);
    try {
      const response = await this.#fetch(path, call, pending);
      pending.allowFor(Number(response.headers.get('content-length')));
      const answer = JSON.parse(await text(response.body).catch(() => Promise.reject(this.#cutShort('its answer'))));
      if (!compiledIfHot(schema).safeParse(answer).success) throw new Error(UNEXPECTED_RESPONSE);
      // Return the raw answer, because a result's signature covers fields that this version's schema may not know.
      return answer as z.output<Schema>;
    } catch (error) {
      throw this.#explain(error, pending.signal);
    } finally {
      pending.end();
    }
  }

  /** A response's body as it comes, through `check`. */
  async *bytes(
    path: string,
    call: RequestOptions,
    check: (bytes: number, pieces: Bytes) => Bytes,
  ): AsyncGenerator<Buffer, void> {
    const pending = this.#begin({ ...call, heldMs: IN_FLIGHT_BYTES / SLOWEST_BYTES_PER_MS });
    const cutShort = (): Error => this.#cutShort('its answer');
    async function* piecesOf({ body }: Answer): AsyncGenerator<Buffer, void> {
      try {
        for await (const piece of body) {
          // The deadline is for the gateway, and must not run while the reader is the slow one.
          pending.liftDeadline();
          yield piece;
          pending.allowFor(0);
        }
      } catch {
        throw cutShort();
      }
    }
    try {
      const response = await this.#fetch(path, call, pending);
      yield* check(Number(response.headers.get('x-blob-bytes') ?? Number.NaN), piecesOf(response));
    } catch (error) {
      throw this.#explain(error, pending.signal);
    } finally {
      pending.end();
    }
  }

  /** Each server-sent event. It ends quietly when the call's signal aborts. */
  async *events(path: string, call: RequestOptions): AsyncGenerator<EventSourceMessage, void> {
    const pending = this.#begin(call);
    try {
      const response = await this.#fetch(path, call, pending);
      pending.liftDeadline();
      // Otherwise a proxy's HTML page would look like a truncated stream, and be requested again for ever.
      if (!response.headers.get('content-type')?.startsWith('text/event-stream')) throw new Error(UNEXPECTED_RESPONSE);
      const arrived: EventSourceMessage[] = [];
      const parser = createParser({ onEvent: (event) => arrived.push(event) });
      for await (const part of textUntilClosed(response)) {
        parser.feed(part);
        for (const message of arrived.splice(0)) {
          const { event, data } = message;
          if (event === 'end' || call.signal?.aborted) return;
          if (event === 'error') throw errorInBody(JSON.parse(data));
          yield message;
        }
      }
      throw this.#cutShort('the stream');
    } catch (error) {
      if (!call.signal?.aborted) throw this.#explain(error, pending.signal);
    } finally {
      pending.end();
    }
  }

  async #fetch(
    path: string,
    { token, body, upload, method, headers: given, onHeaders }: RequestOptions,
    pending: PendingRequest,
  ): Promise<Answer> {
    // Check the token here, because fetch would quote an invalid header value in its error message.
    if (token !== undefined && !/^[\x21-\x7e]{1,16384}$/.test(token)) {
      throw new ExecfleetError(
        'unauthenticated',
        'the token is too long, or has a space or a character that no token has',
      );
    }
    const headers = {
      ...given,
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { 'content-type': 'application/json' }),
      ...(upload && { 'content-type': 'application/octet-stream', 'content-length': String(upload.bytes) }),
    };
    const written: string | undefined = JSON.stringify(body);
    pending.allowFor(upload ? IN_FLIGHT_BYTES : (written?.length ?? 0));
    const response = await fetch(this.#base + path, {
      method: method ?? (upload ? 'PUT' : body ? 'POST' : 'GET'),
      headers,
      body: upload ? sending(upload.source, pending) : written,
      duplex: 'half',
      // With both of these, fetch keeps no copy of the body for a second try.
      redirect: 'error',
      window: null,
      signal: pending.signal,
    });
    // With those options, fetch stops following the signal at the next garbage collection, and a quiet body would never end.
    const answer = { headers: response.headers, body: bodyUntilAborted(response, pending.signal) };
    if (response.ok) {
      onHeaders?.(response.headers);
      return answer;
    }
    const refusal = errorInBody(await json(answer.body).catch(() => undefined));
    if (refusal || response.status !== 413) throw refusal ?? new Error(`it answered ${response.status}`);
    throw new ExecfleetError(
      'too_large',
      `a proxy in front of ${this.#who} at ${this.#base} refused the request's ${formatBytes(upload?.bytes ?? Buffer.byteLength(written ?? ''))} as too large (413); send less, or raise the proxy's limit, which for nginx is client_max_body_size`,
      { tooLarge: true, lasting: true },
    );
  }

  // Not AbortSignal.any: on Node 20 it leaks every signal derived from a long-lived one.
  #begin({ signal, heldMs = 0 }: RequestOptions): PendingRequest {
    const controller = new AbortController();
    const sources = [this.#closing.signal, ...(signal ? [signal] : [])];
    const follow = (): void => controller.abort(sources.find(({ aborted }) => aborted)?.reason);
    let timer: NodeJS.Timeout | undefined;
    for (const source of sources) {
      if (source.aborted) follow();
      source.addEventListener('abort', follow);
    }
    return {
      signal: controller.signal,
      allowFor: (bytes) => {
        clearTimeout(timer);
        const ms = DEADLINE_MS + heldMs + bytes / SLOWEST_BYTES_PER_MS;
        timer = setTimeout(() => controller.abort(this.#unavailable('it did not answer in time')), ms);
      },
      liftDeadline: () => clearTimeout(timer),
      fail: (error) => controller.abort(error),
      end(): void {
        clearTimeout(timer);
        for (const source of sources) source.removeEventListener('abort', follow);
        controller.abort(ENDED);
      },
    };
  }

  #explain(error: unknown, signal: AbortSignal): unknown {
    if (signal.aborted) return signal.reason;
    if (isExecfleetError(error)) return error;
    const cause = error instanceof Error && error.cause ? error.cause : error;
    return this.#unavailable(messageOf(cause) || (errnoOf(cause) ?? 'the connection failed'));
  }

  #cutShort(what: string): TruncatedResponseError {
    return new TruncatedResponseError('unavailable', `${this.#who} at ${this.#base}: ${what} was cut short`);
  }

  #unavailable(reason: string, details?: ErrorDetails): ExecfleetError {
    return new ExecfleetError('unavailable', `${this.#who} at ${this.#base}: ${reason}`, details);
  }
}

export function pathSegment(id: string): string {
  // A URL would resolve an id of dots as a path.
  return encodeURIComponent(id.toWellFormed()).replace(/^\.*$/, '-');
}

/** Each piece that goes out restarts the timeout. */
async function* sending(source: Bytes, { allowFor, fail, signal }: PendingRequest): AsyncGenerator<Buffer, void> {
  try {
    for await (const piece of source) {
      if (signal.aborted) return;
      allowFor(IN_FLIGHT_BYTES);
      if (piece.length > 0) yield piece;
    }
  } catch (error) {
    fail(error);
  }
}

async function* textUntilClosed({ body }: Answer): AsyncGenerator<string, void> {
  const decoder = new TextDecoder();
  try {
    for await (const piece of body) yield decoder.decode(piece, { stream: true });
  } catch {
    // A connection that breaks is no different from one that is closed early.
  }
}

function errorInBody(body: unknown): ExecfleetError | undefined {
  const failure = failureSchema.safeParse(body).data;
  if (!failure) return undefined;
  const { code, message, ...details } = failure.error;
  return new ExecfleetError(code, message, details);
}
