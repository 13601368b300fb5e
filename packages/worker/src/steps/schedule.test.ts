import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { runInOrder } from './schedule.ts';

/** Resolves to how many tasks were running as each started. */
async function widthsOf(tasks: object[], room = {}, mayGoOn = () => true) {
  const widths: number[] = [];
  let running = 0;
  async function run() {
    widths.push(++running);
    await nextTurn();
    running--;
  }
  const whole = tasks.map((task) => ({ isParallel: true, cpus: 1, memoryBytes: 1, run, ...task }));
  await runInOrder(whole, { cpus: 3, memoryBytes: 100, ...room }, mayGoOn);
  expect(running).toBe(0);
  return widths;
}

test('discarded steps share the CPUs and the memory, and any other runs alone', async () => {
  expect(await widthsOf([{}, {}, {}, {}])).toEqual([1, 2, 3, 3]);
  expect(await widthsOf([{}, {}, { isParallel: false }, {}, {}])).toEqual([1, 2, 1, 1, 2]);
  expect(await widthsOf([{ memoryBytes: 60 }, { memoryBytes: 60 }, { memoryBytes: 200 }])).toEqual([1, 1, 1]);
  expect(Math.max(...(await widthsOf(Array(40).fill({ cpus: 0.1 }), { cpus: 0.3 })))).toBe(3);
  expect(Math.max(...(await widthsOf(Array(40).fill({ cpus: 0.1 }))))).toBe(16);
});

test('no step starts once the job may not go on, and those that have started are waited for', async () => {
  let asked = 0;
  expect(await widthsOf([{}, {}, {}], {}, () => ++asked < 3)).toEqual([1, 2]);
});
