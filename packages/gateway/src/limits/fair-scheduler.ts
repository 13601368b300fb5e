import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises';
import { Budget } from './budget.ts';

/** After a shorter step, one turn of the event loop is enough of a pause. */
const SHORT_STEP_MS = 2;
const LONGEST_TURN_MS = 20;

/** For work that is too long for one step. */
export interface Turns {
  /** Resolves when it is the caller's turn again. */
  next(): Promise<void>;
  isOver(): boolean;
}

/**
 * Schedules synchronous steps, such as validating a job. Each is bounded, but hundreds may be ready at once. They run
 * one at a time, round robin by subject. After each step the scheduler pauses for as long as the step took, which
 * leaves the event loop free for other requests.
 */
export class FairScheduler {
  readonly #budget = new Budget(1);

  /** Resolves when the caller may run its step, which is everything that it does until it next waits for I/O. */
  waitForTurn(subject: string, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const turn = this.#budget.use(subject, signal, async (share) => {
        await share.reserve(1);
        const began = performance.now();
        resolve();
        // nextTick runs after all pending promise callbacks, and so after the caller's step.
        await new Promise((ended) => process.nextTick(ended));
        const ms = performance.now() - began;
        await (ms > SHORT_STEP_MS ? delay(ms) : nextTurn());
      });
      turn.catch(reject);
    });
  }

  turnsFor(subject: string, signal: AbortSignal): Turns {
    let began = -Infinity;
    return {
      next: async () => {
        await this.waitForTurn(subject, signal);
        began = performance.now();
      },
      isOver: () => performance.now() - began > LONGEST_TURN_MS,
    };
  }
}
