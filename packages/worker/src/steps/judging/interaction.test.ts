import { setImmediate as nextTurn } from 'node:timers/promises';
import { runWithoutSandbox } from '@execfleet/sandbox';
import { expect, test } from 'vitest';
import { interact } from './interaction.ts';

test.for(['is ready', 'has failed'])('a program starts only once its interactor %s', async (how) => {
  const events: string[] = [];
  await interact(
    async ({ beforeStart }) => {
      await beforeStart();
      events.push('program starts');
      return runWithoutSandbox(null);
    },
    async ({ beforeStart }) => {
      await nextTurn();
      events.push(how);
      if (how === 'is ready') await beforeStart();
      return runWithoutSandbox(null);
    },
  );
  expect(events).toEqual([how, 'program starts']);
});
