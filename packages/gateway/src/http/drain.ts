import { once, setMaxListeners } from 'node:events';
import { ExecfleetError } from '@execfleet/protocol';
import { waitAtMost } from '@execfleet/runtime';
import type { FastifyInstance } from 'fastify';

const LAST_RESPONSES_MS = 1000;

/** Lets the requests in flight be answered before a gateway stops. */
export class Drain {
  readonly #draining = new AbortController();
  readonly #forcedStop = new AbortController();
  /** Aborts when the drain starts. It ends streams and polls, which a client can resume on another gateway. */
  readonly draining = this.#draining.signal;
  /** Aborts when the drain's time is up. It ends the requests whose callers do not have their job's id yet. */
  readonly forcedStop = this.#forcedStop.signal;
  readonly #stopWasForced = once(this.forcedStop, 'abort');
  #inFlight = 0;
  #onIdle: (() => void) | undefined;

  constructor(app: FastifyInstance) {
    setMaxListeners(0, this.draining, this.forcedStop);
    app.addHook('onRequest', async (request, reply) => {
      if (this.draining.aborted && request.url !== '/health') {
        reply.header('connection', 'close');
        throw this.draining.reason;
      }
      this.#inFlight++;
      reply.raw.once('close', () => {
        if (--this.#inFlight === 0) this.#onIdle?.();
      });
    });
  }

  async finish(drainMs: number): Promise<void> {
    this.#draining.abort(new ExecfleetError('unavailable', 'the gateway is stopping'));
    if (this.#inFlight === 0) return this.forceStop();
    const idle = new Promise<void>((resolve) => {
      this.#onIdle = resolve;
    });
    await waitAtMost(Promise.race([idle, this.#stopWasForced]), drainMs);
    this.forceStop();
    await waitAtMost(idle, LAST_RESPONSES_MS);
  }

  forceStop(): void {
    this.#forcedStop.abort(new ExecfleetError('unavailable', 'the gateway has stopped'));
  }
}
