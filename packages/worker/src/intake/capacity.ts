import { EventEmitter, once } from 'node:events';

/** A worker's slots and memory. Memory goes to jobs in the order that they asked, so a large one is not starved. */
export class Capacity extends EventEmitter<{ change: [] }> {
  readonly budgetBytes: number;
  readonly #concurrency: number;
  readonly #reserved = new Map<string, number>();
  /** What open sessions have. They take no slots. */
  readonly #held = new Map<string, number>();
  readonly #waiting = new Set<string>();
  #freeBytes: number;
  #typicalBytes: number;

  constructor(concurrency: number, budgetBytes: number, typicalBytes: number) {
    super();
    this.setMaxListeners(0);
    this.budgetBytes = budgetBytes;
    this.#concurrency = concurrency;
    this.#freeBytes = budgetBytes;
    this.#typicalBytes = typicalBytes;
  }

  /** How many jobs to hold at once: one more than would fit, since a job's size is known only after it is taken. */
  get slots(): number {
    const wouldFit = this.#waiting.size > 0 ? 0 : Math.floor(this.#freeBytes / this.#typicalBytes);
    return Math.min(this.#concurrency, this.#reserved.size + wouldFit + 1);
  }

  canReserve(id: string, bytes: number): boolean {
    const [first = id] = this.#waiting;
    return first === id && bytes <= this.#freeBytes;
  }

  /** If the job cannot have its memory yet, it keeps its place in line until it is released. */
  reserve(id: string, bytes: number): boolean {
    if (!this.canReserve(id, bytes)) {
      this.#waiting.add(id);
      return false;
    }
    this.#waiting.delete(id);
    this.#reserved.set(id, bytes);
    this.#freeBytes -= bytes;
    this.#typicalBytes = bytes;
    this.emit('change');
    return true;
  }

  /** Keeps a session's memory, and frees its slot. */
  hold(id: string): void {
    this.#held.set(id, this.#reserved.get(id) ?? 0);
    this.#reserved.delete(id);
    this.emit('change');
  }

  /** False if a job of this size has to wait for a session to end, which may take hours. */
  fitsBesideSessions(bytes: number): boolean {
    let left = this.budgetBytes;
    for (const held of this.#held.values()) left -= held;
    return bytes <= left;
  }

  release(id: string): void {
    this.#freeBytes += this.#reserved.get(id) ?? this.#held.get(id) ?? 0;
    this.#held.delete(id);
    this.#reserved.delete(id);
    this.#waiting.delete(id);
    this.emit('change');
  }

  /** Resolves when the job could have its memory, or after `ms` at the latest. */
  async whenFree(id: string, bytes: number, ms: number): Promise<void> {
    const signal = AbortSignal.timeout(ms);
    while (!signal.aborted && !this.canReserve(id, bytes)) await once(this, 'change', { signal }).catch(() => {});
  }
}
