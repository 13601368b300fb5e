import { STEP_BOUNDS } from '@execfleet/protocol';

/** Ten steps of 0.1 CPUs add up to slightly more or less than one. */
const ROUNDING = 1e-9;

export interface Needs {
  cpus: number;
  memoryBytes: number;
}

export interface Task extends Needs {
  /** It may run beside others of its kind. */
  isParallel: boolean;
  /** Must not reject. */
  run(): Promise<void>;
}

/**
 * Starts the tasks in order, as soon as each fits in `room`, until `mayGoOn` is false. A task that runs alone always
 * fits. Resolves once all that were started have ended.
 */
export async function runInOrder(tasks: Iterable<Task>, room: Needs, mayGoOn: () => boolean): Promise<void> {
  const running = new Set<Task>();
  let onEnd = (): void => {};
  const nextEnd = (): Promise<void> =>
    new Promise((resolve) => {
      onEnd = resolve;
    });

  function fits(task: Task): boolean {
    const all = [...running, task];
    const total = (need: keyof Needs): number => all.reduce((sum, each) => sum + each[need], 0);
    if (all.length > STEP_BOUNDS.atOnce || !all.every(({ isParallel }) => isParallel)) return false;
    return total('cpus') <= room.cpus + ROUNDING && total('memoryBytes') <= room.memoryBytes;
  }

  for (const task of tasks) {
    while (running.size > 0 && !fits(task)) await nextEnd();
    if (!mayGoOn()) break;
    running.add(task);
    void task.run().finally(() => {
      running.delete(task);
      onEnd();
    });
  }
  while (running.size > 0) await nextEnd();
}
