import { unlessAborted } from '@execfleet/runtime';
import type { CommandSettings } from '../tools/commands.ts';

/** Of a long conversation, only the latest jobs are remembered. */
const REMEMBERED_JOBS = 1000;

export type SharedLimits = Record<string, number>;

/** What lasts from one call to the next. Over HTTP each call is a request of its own, with a client of its own. */
export class Conversation {
  readonly workspace: string;
  readonly settings: CommandSettings;
  /** `named` are the limits that it was opened with, and `limits` those that it got. */
  session: { id: string; limits: SharedLimits; named: SharedLimits; isOwn: boolean } | undefined;
  /** What a session gets that names no limit. */
  defaults: SharedLimits = {};
  /** Why the fleet opens no session, once it has said that it never will. */
  refusal: string | undefined;
  /** How many jobs may have reached the fleet. */
  submitted = 0;
  readonly #jobIds = new Set<string>();
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(workspace: string, settings: CommandSettings = {}) {
    this.workspace = workspace;
    this.settings = settings;
  }

  remember(jobId: string): void {
    const [oldest = ''] = this.#jobIds.add(jobId);
    if (this.#jobIds.size > REMEMBERED_JOBS) this.#jobIds.delete(oldest);
  }

  hasRun(jobId: string): boolean {
    return this.#jobIds.has(jobId);
  }

  /** A model sends a write and the command that needs it at once. Undefined if `signal` aborts before the turn comes. */
  inTurn<Value>(signal: AbortSignal, work: () => Promise<Value>): Promise<Value | undefined> {
    const before = this.#lastTurn;
    const turn = unlessAborted(before, signal).then(work, () => undefined);
    this.#lastTurn = Promise.allSettled([before, turn]).then(() => {});
    return turn;
  }
}
