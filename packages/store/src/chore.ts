import { setTimeout as delay } from 'node:timers/promises';

/** However often it is hurried, a chore rests this long between passes. */
const REST_MS = 20;

export interface Chore {
  /** Resolves when it has been tried once. */
  firstPass: Promise<void>;
  /** Has the next pass start soon. */
  hurry(): void;
  /** True if a pass has gone through within the last `ms`. */
  succeededWithin(ms: number): boolean;
  /** Resolves once any pass that is under way has ended. */
  stop(): Promise<void>;
}

/** Runs `pass` now and again and again, never twice at once. One that resolves to true has more to do. */
export function startChore(everyMs: number, pass: () => Promise<unknown>, onError: (error: unknown) => void): Chore {
  let stopped = false;
  let hurried = false;
  let succeededAt = -Infinity;
  let wake = (): void => {};

  async function repeat(tried: () => void): Promise<void> {
    while (!stopped) {
      hurried = false;
      try {
        if ((await pass()) === true) hurried = true;
        succeededAt = performance.now();
      } catch (error) {
        if (!stopped) onError(error);
      }
      tried();
      await delay(REST_MS);
      if (!hurried && !stopped) await nextTurn();
    }
  }

  function nextTurn(): Promise<void> {
    return new Promise((resolve) => {
      wake = () => resolve(clearTimeout(timer));
      const timer = setTimeout(wake, everyMs - REST_MS);
    });
  }

  let running: Promise<void>;
  return {
    firstPass: new Promise((tried) => {
      running = repeat(tried);
    }),
    hurry() {
      hurried = true;
      wake();
    },
    succeededWithin: (ms) => performance.now() - succeededAt < ms,
    stop() {
      stopped = true;
      wake();
      return running;
    },
  };
}
