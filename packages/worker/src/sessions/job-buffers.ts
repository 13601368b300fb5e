import { EventEmitter } from 'node:events';
import { MIB, SUBJECT_SHARE } from '@execfleet/protocol';

const BUDGET_SHARE = 1 / 8;
const LEAST_BYTES = 256 * MIB;
/** Enough for a browser's connections, or a few commands, whatever the others have taken. */
const ASSURED_BYTES = 16 * MIB;

/** The worker's own memory for the jobs in its sessions. They take no slots, so nothing else bounds it. */
export class JobBuffers extends EventEmitter<{ change: [] }> {
  readonly #held = new Map<string, number>();
  #freeBytes: number;

  constructor(budgetBytes: number) {
    super();
    this.setMaxListeners(0);
    this.#freeBytes = Math.max(budgetBytes * BUDGET_SHARE, LEAST_BYTES);
  }

  /** Each holder gets one job, and more within a share of what the others leave. Undefined if it must wait. */
  reserve(holder: string, bytes: number): (() => void) | undefined {
    const own = this.#held.get(holder) ?? 0;
    if (own > 0 && own + bytes > Math.max((this.#freeBytes + own) * SUBJECT_SHARE, ASSURED_BYTES)) return undefined;
    this.#add(holder, bytes);
    return () => {
      this.#add(holder, -bytes);
      this.emit('change');
    };
  }

  #add(holder: string, bytes: number): void {
    const own = (this.#held.get(holder) ?? 0) + bytes;
    this.#freeBytes -= bytes;
    if (own > 0) this.#held.set(holder, own);
    else this.#held.delete(holder);
  }
}
