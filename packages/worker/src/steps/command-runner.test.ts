import { expect, test } from 'vitest';
import { CommandRunner } from './command-runner.ts';

test('a command whose job was stopped just before its start is cancelled', async () => {
  const runner = new CommandRunner({ hooks: { signal: AbortSignal.abort() } });
  expect(await runner.run({ command: { argv: ['true'] }, access: 'none' })).toMatchObject({ outcome: 'cancelled' });
});
