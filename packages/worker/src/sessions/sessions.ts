import { EventEmitter } from 'node:events';
import type { Policy } from '@execfleet/policy';
import { SUBJECT_SHARE } from '@execfleet/protocol';
import { sessionShareOf } from '../intake/memory-budget.ts';
import { JobBuffers } from './job-buffers.ts';
import type { Session } from './session.ts';

interface Place {
  subject: string;
  bytes: number;
  /** Resolves to undefined if the session never opens. */
  opening: Promise<Session | undefined>;
  settle(session: Session | undefined): void;
}

/** The sessions that a worker holds or is about to, and whether it has room for another. */
export class Sessions extends EventEmitter<{ change: [] }> {
  readonly buffers: JobBuffers;
  readonly #budgetBytes: number;
  readonly #places = new Map<string, Place>();

  constructor(budgetBytes: number) {
    super();
    this.setMaxListeners(0);
    this.#budgetBytes = budgetBytes;
    this.buffers = new JobBuffers(budgetBytes);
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
    this.#places.set(id, { subject, bytes, opening, settle });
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
}
