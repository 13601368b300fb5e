import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryFile } from '../../support/host/temporary.ts';

// Most lines are refused before they are queued, which keeps this quick. Together they would not fit in the heap.
test('a batch of 100,000 lines, and going on with it, both fit in a small heap', { timeout: 300_000 }, async () => {
  const { cli } = commandLine((await localFleet()).dir);
  const line = (n: number) =>
    JSON.stringify({ argv: n % 100 === 0 ? ['true'] : [], metadata: { n, filler: 'x'.repeat(600) } });
  const file = temporaryFile('jobs', Array.from({ length: 100_000 }, (_, n) => line(n)).join('\n'));
  for (const _ of ['runs', 'finds all done']) {
    const ended = await cli(['batch', file, '--out', `${file}.out`], {
      env: { NODE_OPTIONS: '--max-old-space-size=48' },
    });
    expect(ended).toMatchObject({
      exitCode: 0,
      stderr: expect.stringContaining('100000 done: 99000 not submitted, 1000 ok'),
    });
  }
  expect(readFileSync(`${file}.out`, 'utf8').match(/\n/g)).toHaveLength(100_000);
});
