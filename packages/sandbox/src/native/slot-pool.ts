import type { SandboxPlan } from '@execfleet/protocol';
import { type Base, isSameBase } from './sandbox-steps.ts';
import type { Slot } from './slot.ts';

/** About how long a launcher takes to remove one sandbox and build the base of the next. */
const WORK_AHEAD_MS = 10;

/** Opens a slot when no idle one can serve a job. */
export class SlotPool {
  readonly #open: () => Promise<Slot>;
  readonly #all = new Set<Promise<Slot>>();
  readonly #onIdleFault: (reason: string) => void;
  readonly #busy = new WeakSet<Slot>();
  #idle: { slot: Slot; since: number }[] = [];
  #closed = false;

  constructor(open: () => Promise<Slot>, onIdleFault: (reason: string) => void = () => {}) {
    this.#open = open;
    this.#onIdleFault = onIdleFault;
  }

  async take(plan: SandboxPlan, base: Base): Promise<Slot> {
    if (this.#closed) throw new Error('it has been closed');
    this.#idle = this.#idle.filter(({ slot }) => slot.alive);
    // A session keeps its launcher, so it leaves the warm ones to plain jobs.
    const idle = plan.isSession ? undefined : this.#takeIdle(base);
    const slot = idle ?? (await this.#add());
    this.#busy.add(slot);
    return slot;
  }

  /**
   * Prefers a slot that has built this base already: the last to have had time to begin its next sandbox, so that a
   * light load keeps to a few slots and those stay warm. Otherwise it is the longest idle of those with the same ids.
   */
  #takeIdle(base: Base): Slot | undefined {
    const readyIfBefore = performance.now() - WORK_AHEAD_MS;
    const same = this.#idle.filter(({ slot }) => isSameBase(slot.base, base));
    const taken =
      same.findLast(({ since }) => since < readyIfBefore) ??
      same[0] ??
      this.#idle.find(({ slot }) => slot.base?.mapsSubordinateIds === base.mapsSubordinateIds);
    this.#idle = this.#idle.filter((idle) => idle !== taken);
    return taken?.slot;
  }

  #add(): Promise<Slot> {
    const opening = this.#open();
    const forget = (): boolean => this.#all.delete(opening);
    this.#all.add(opening);
    opening.then((slot) => this.#watch(slot)).then(forget, forget);
    return opening;
  }

  // Only an idle slot's failure is reported here. A busy slot's failure goes into its job's result.
  async #watch(slot: Slot): Promise<void> {
    const reason = await slot.ended;
    if (reason && !this.#busy.has(slot)) this.#onIdleFault(reason);
  }

  release(slot: Slot): void {
    this.#busy.delete(slot);
    this.#idle.push({ slot, since: performance.now() });
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled([...this.#all].map(async (opening) => (await opening).close()));
  }
}
