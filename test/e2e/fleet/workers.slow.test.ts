import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseLines, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';

test('two worker processes share one queue, and 300 jobs run once each and give exactly 300 results', async () => {
  const { host, fleet, cli, worker } = await fleetOnHost({ concurrency: 0 });
  await Promise.all([worker(), worker()]);
  const numbers = Array.from({ length: 300 }, (_, index) => String(index));
  const input = toLines(numbers.map((number) => ({ shell: `echo ${number} >> ${host.path}/marks; printf ${number}` })));

  const { exitCode, stdout } = await cli(['batch', '-'], { input });
  const results = parseLines(stdout);
  expect(exitCode).toBe(0);
  expect(results.map((result) => result.stdout)).toEqual(numbers);
  expect(new Set(results.map(({ provenance }) => provenance.worker)).size).toBe(2);
  expect(readFileSync(`${host.path}/marks`, 'utf8').trim().split('\n').sort()).toEqual([...numbers].sort());

  expect((await all(fleet.results())).map(({ id }) => id).sort()).toEqual(results.map(({ id }) => id).sort());
  expect((await all(fleet.audit())).map(({ seq }) => seq)).toEqual(
    Array.from({ length: 902 }, (_, index) => index + 1),
  );
  expect(await fleet.status()).toMatchObject({ waiting: 0, running: 0, outcomes: { exited: 300 } });
});
