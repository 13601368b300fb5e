import type { SandboxPlan } from '@execfleet/protocol';
import type { Slot } from './slot.ts';

/** Opens slots as they are needed, so there are as many as there have been jobs at once. */
export class SlotPool {
  readonly #open: () => Promise<Slot>;
  readonly #all = new Set<Promise<Slot>>();
  readonly #onIdleFault: (reason: string) => void;
  readonly #busy = new WeakSet<Slot>();
  #idle: Slot[] = [];
  #closed = false;

  constructor(open: () => Promise<Slot>, onIdleFault: (reason: string) => void = () => {}) {
    this.#open = open;
    this.#onIdleFault = onIdleFault;
  }

  async take(plan: SandboxPlan): Promise<Slot> {
    if (this.#closed) throw new Error('it has been closed');
    this.#idle = this.#idle.filter((slot) => slot.alive);
    // A session keeps its launcher, so it leaves the warm ones to plain jobs.
    const idle = plan.isSession ? undefined : this.#takeIdle(plan);
    const slot = idle ?? (await this.#add());
    this.#busy.add(slot);
    return slot;
  }

  /** Prefers a slot that is prewarmed for this plan, and otherwise the one that has been idle longest. */
  #takeIdle(plan: SandboxPlan): Slot | undefined {
    const prepared = this.#idle.findIndex((slot) => slot.prewarmer.isWarmFor(plan));
    return this.#idle.splice(Math.max(prepared, 0), 1)[0];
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
    this.#idle.push(slot);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled([...this.#all].map(async (opening) => (await opening).close()));
  }
}
