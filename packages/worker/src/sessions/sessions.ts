import { EventEmitter, once } from 'node:events';
import type { Policy } from '@execfleet/policy';
import { SUBJECT_SHARE } from '@execfleet/protocol';
import { sessionShareOf } from '../intake/memory-budget.ts';
import type { Session } from './session.ts';

/** A job in a session costs the worker its buffers. They may take this share of the session's own memory limit. */
const BUFFERS_SHARE = 1 / 4;
/** Beyond that, the jobs of all sessions draw on this share of the worker's budget, and then wait. */
const SPARE_SHARE = 1 / 16;

interface Place {
  subject: string;
  bytes: number;
  bufferBytes: number;
  /** Resolves to undefined if the session never opens. */
  opening: Promise<Session | undefined>;
  settle(session: Session | undefined): void;
}

/** The sessions that a worker holds or is about to, and whether it has room for another. */
export class Sessions extends EventEmitter<{ change: [] }> {
  readonly #budgetBytes: number;
  readonly #places = new Map<string, Place>();

  constructor(budgetBytes: number) {
    super();
    this.setMaxListeners(0);
    this.#budgetBytes = budgetBytes;
  }

  get size(): number {
    return this.#places.size;
  }

  /** Unless it has none yet, a subject must leave room for the others' sessions. */
  hasRoom(policy: Policy, bytes = policy.sessions.defaults.memoryBytes ?? 0, subject?: string): boolean {
    let [own, left] = [0, sessionShareOf(policy, this.#budgetBytes)];
    for (const place of this.#places.values()) {
      if (place.subject === subject) own += place.bytes;
      else left -= place.bytes;
    }
    return this.#places.size < policy.sessions.perWorker && own + bytes <= (own > 0 ? left * SUBJECT_SHARE : left);
  }

  /** From before its start, since word of its first job can overtake the answer to that. */
  expect(id: string, subject: string, bytes: number): void {
    let settle: Place['settle'] = () => {};
    const opening = new Promise<Session | undefined>((resolve) => {
      settle = resolve;
    });
    this.#places.set(id, { subject, bytes, bufferBytes: 0, opening, settle });
    this.emit('change');
  }

  opened(id: string, session: Session): void {
    this.#places.get(id)?.settle(session);
  }

  forget(id: string): void {
    this.#places.get(id)?.settle(undefined);
    if (this.#places.delete(id)) this.emit('change');
  }

  /** Waits for a session that is still opening. */
  async find(id: string): Promise<Session | undefined> {
    const session = await this.#places.get(id)?.opening;
    return session?.isOpen ? session : undefined;
  }

  /** Resolves to a function that gives the memory back, or to undefined if the session has been stopped first. */
  async reserveBuffers(session: Session, bytes: number): Promise<(() => void) | undefined> {
    const place = this.#places.get(session.opened.attempt.jobId);
    while (place && session.isOpen && !this.#hasBuffers(place, bytes)) await once(this, 'change');
    if (!place || !session.isOpen) return undefined;
    place.bufferBytes += bytes;
    return () => {
      place.bufferBytes -= bytes;
      this.emit('change');
    };
  }

  #hasBuffers(place: Place, bytes: number): boolean {
    const excessOf = (each: Place): number =>
      each.bufferBytes + (each === place ? bytes : 0) - each.bytes * BUFFERS_SHARE;
    if (place.bufferBytes === 0 || excessOf(place) <= 0) return true;
    let borrowed = 0;
    for (const each of this.#places.values()) borrowed += Math.max(excessOf(each), 0);
    return borrowed <= this.#budgetBytes * SPARE_SHARE;
  }
}
