import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { TLSSocket } from 'node:tls';
import { KIB } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { callerOf } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import type { Share } from '../limits/budget.ts';

const MAX_WRITE_BYTES = 256 * KIB;
const BYTES_PER_TURN = 64 * KIB;
/** How long a client may stall while other requests of its subject are waiting for the memory that it holds. */
const CONTENDED_TIMEOUT_MS = 5000;

/** Writes a response no faster than the client reads, and drops a client that does not read. */
export class ResponseWriter {
  readonly #reply: FastifyReply;
  readonly #raw: ServerResponse;
  readonly #share: Share;
  readonly #context: GatewayContext;
  #heartbeat: NodeJS.Timeout | undefined;
  #sinceLastTurn = 0;

  constructor(context: GatewayContext, reply: FastifyReply, share: Share) {
    this.#reply = reply;
    this.#raw = reply.raw;
    this.#share = share;
    this.#context = context;
  }

  get hasBegun(): boolean {
    return this.#raw.headersSent;
  }

  /** Starts the response with the reply's status and headers so far. They are sent with the first write. */
  begin(headers: OutgoingHttpHeaders): void {
    const all = { ...this.#reply.getHeaders(), ...headers } as OutgoingHttpHeaders;
    this.#reply.hijack().raw.writeHead(this.#reply.statusCode, all);
  }

  /** For a response that may be quiet for long. The headers go out at once, with any `filler`. */
  beginUnbuffered(contentType: string, filler = ''): void {
    // nginx would hold the response back until its buffer is full.
    this.begin({ 'content-type': contentType, 'x-accel-buffering': 'no' });
    if (filler) this.#raw.write(filler);
    else this.#raw.flushHeaders();
  }

  /** Sends `filler` at intervals until the next write, so that a proxy does not close the connection as idle. */
  keepAlive(filler: string | Buffer, everyMs: number): void {
    clearInterval(this.#heartbeat);
    this.#heartbeat = setInterval(() => this.#raw.writableLength === 0 && this.#raw.write(filler), everyMs);
  }

  /** Resolves once the kernel has accepted all the text. Throws if the client has disconnected or has been dropped. */
  async write(text: string | Buffer): Promise<void> {
    clearInterval(this.#heartbeat);
    const bytes = typeof text === 'string' ? Buffer.from(text) : text;
    for (let at = 0; at < bytes.length; at += MAX_WRITE_BYTES) {
      const piece = bytes.subarray(at, at + MAX_WRITE_BYTES);
      await this.#flush(piece);
      // A write that completes at once does not yield to the event loop, so yield here to let other requests run.
      this.#sinceLastTurn += piece.length;
      if (this.#sinceLastTurn < BYTES_PER_TURN) continue;
      this.#sinceLastTurn = 0;
      await this.#context.schedulers.writes.waitForTurn(
        callerOf(this.#reply.request).claims.sub,
        closeSignal(this.#reply),
      );
    }
  }

  end(): void {
    clearInterval(this.#heartbeat);
    this.#raw.end();
  }

  /** Breaks the connection, so that a partial response cannot be mistaken for a complete one. */
  abort(): void {
    clearInterval(this.#heartbeat);
    const { socket } = this.#reply.request.raw;
    // A reset also frees what the kernel holds for a client that does not read.
    if (socket instanceof TLSSocket || socket.destroyed) socket.destroy();
    else socket.resetAndDestroy();
  }

  #flush(piece: Buffer): Promise<void> {
    const closed = closeSignal(this.#reply);
    const { clientTimeoutMs } = this.#context;
    closed.throwIfAborted();
    return new Promise((resolve, reject) => {
      const began = performance.now();
      const watch = setInterval(
        () => {
          const ms = Math.round(performance.now() - began);
          if (ms < clientTimeoutMs && (ms < CONTENDED_TIMEOUT_MS || !this.#share.hasWaiters())) return;
          this.#reply.log.info({ ms }, 'dropped a client that does not read');
          this.abort();
        },
        Math.min(clientTimeoutMs / 2, 1000),
      );
      function settle(): void {
        clearInterval(watch);
        closed.removeEventListener('abort', settle);
        if (closed.aborted) reject(closed.reason);
        else resolve();
      }
      closed.addEventListener('abort', settle);
      // After an error the connection closes.
      this.#raw.write(piece, (error) => error || settle());
    });
  }
}
