import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { commandLine, parseLines, sharedHost, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { beacon } from '../../support/servers/beacon.ts';

const NUMBERS = Array.from({ length: 12 }, (_, index) => index);

/** Each job leaves its number on the host, and the fourth waits until it is released. */
function batchOn(host: { path: string }) {
  const [directory, pause] = [temporaryDirectory(), beacon(host.path)];
  const [file, out] = [`${directory}/jobs`, `${directory}/out`];
  const jobs = NUMBERS.map((n) => ({
    shell: `echo ${n} >> ${host.path}/runs; ${n === 3 ? pause.wait : ''}`,
    metadata: { n },
    idempotencyKey: n % 2 === 0 ? `own-${n}` : undefined,
  }));
  writeFileSync(file, toLines(jobs));
  function expectEachOnce() {
    expect(parseLines(readFileSync(out, 'utf8')).map(({ ok, metadata }) => ok && metadata.n)).toEqual(NUMBERS);
    expect(parseLines(readFileSync(`${host.path}/runs`, 'utf8')).sort((one, other) => one - other)).toEqual(NUMBERS);
  }
  return { args: ['batch', file, '--out', out, '--window', '6'], file, out, jobs, pause, expectEachOnce };
}

test('a batch that is killed goes on where it was, runs nothing twice, and only with the same jobs', async () => {
  const { host, cli } = await fleetOnHost();
  const { args, file, out, jobs, pause, expectEachOnce } = batchOn(host);
  const first = cli(args);
  await pause.started;
  await expect.poll(() => parseLines(readFileSync(out, 'utf8')).length).toBe(3);
  expect((await cli(args)).stderr).toMatch('another batch is writing');
  first.kill('SIGKILL');
  await first;
  pause.release();
  // As if it had died in the middle of a result, and before it had learnt the last job's id.
  appendFileSync(out, '{"id":"cut sh');
  writeFileSync(`${out}.journal`, readFileSync(`${out}.journal`, 'utf8').replace(/.*"id".*\n$/, ''));

  writeFileSync(file, toLines(jobs.slice(1)));
  expect(await cli(args)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('results of other jobs') });
  writeFileSync(file, toLines(jobs));
  expect(await cli(args)).toMatchObject({
    exitCode: 0,
    stdout: '',
    stderr: expect.stringContaining('12 done: 12 ok\n'),
  });
  expectEachOnce();
});

test('a batch stops when its token fails, and with a new one runs the jobs that were turned away', async () => {
  const { host, fleet, cli, tokenFor } = await fleetOnHost({ concurrency: 1 });
  const { args, pause, expectEachOnce } = batchOn(host);
  const token = await tokenFor('grader', { ttl: '5s' });
  const first = cli(args, { env: { EXECFLEET_TOKEN: token } });
  await pause.started;
  await expect
    .poll(() => fleet.submit({ argv: ['/opt/none'], expiresInMs: 1 }, { token }).catch(({ code }) => code), {
      interval: 200,
    })
    .toBe('unauthenticated');
  pause.release();
  expect(await first).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/not finished.*4 done: 4 ok.*token expired/s),
  });
  expect((await cli(args, { env: { EXECFLEET_TOKEN: await tokenFor('grader') } })).exitCode).toBe(0);
  expectEachOnce();
});

test('with no fleet configured, an interrupted batch keeps its own until it is finished', async () => {
  const [host, { cli }] = [sharedHost(), commandLine()];
  const { args, out, pause, expectEachOnce } = batchOn(host);
  const first = cli([...args, '--policy', host.policyFile]);
  await pause.started;
  first.kill('SIGINT');
  await expect.poll(() => existsSync(`${out}.fleet/env`)).toBe(false);
  pause.release();
  expect((await first).exitCode).toBe(130);
  expect((await cli([...args, '--policy', host.policyFile])).exitCode).toBe(0);
  expectEachOnce();
  expect(existsSync(`${out}.fleet`)).toBe(false);
});

test('a job that was sent, and that the fleet has forgotten, is never run again', async () => {
  const { host, fleet, cli } = await fleetOnHost();
  const { args, out, pause } = batchOn(host);
  const first = cli(args);
  await pause.started.then(pause.release);
  await first;
  const results = parseLines(readFileSync(out, 'utf8'));
  writeFileSync(out, toLines(results.slice(0, -1)));
  await fleet.redis.del(`execfleet:{default}:job:${results.at(-1).id}`);
  expect(await cli(args)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/jobs:12: this job may have run.*--skip-lost/),
  });
  expect((await cli([...args, '--skip-lost'])).stderr).toMatch('12 done: 11 ok, 1 worker_lost');
  expect(parseLines(readFileSync(`${host.path}/runs`, 'utf8'))).toHaveLength(12);
});
