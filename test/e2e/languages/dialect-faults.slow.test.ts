import { randomUUID } from 'node:crypto';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { temporaryFile } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { redisProcess } from '../../support/redis/redis-process.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { faultyProxy } from '../../support/servers/proxy.ts';
import { call } from '../../support/servers/servers.ts';

const gateway = { dialects: ['judge0', 'sandboxfusion'] };

test('more requests at once than the queue can hold give no wrong verdict', async () => {
  const flags = ['--requests', '120', '--concurrency', '40', '--bound', '10'];
  const { stdout } = await execa('python3', ['infra/checks/verdicts_under_load.py', ...flags]);
  expect(parseLines(stdout).map(({ protocol, requests, wrong }) => [protocol, requests, wrong])).toEqual([
    ['sandboxfusion', 120, {}],
    ['judge0', 120, {}],
  ]);
});

test('a full queue is a 503 for Judge0, and a 504 for run_code before its client gives up', async () => {
  const { fleet, gateway: startGateway } = await fleetOnHost({}, { queue: { max_waiting_per_subject: 1 } });
  const { url } = await startGateway('--dialect', 'judge0,sandboxfusion', '--proxy-timeout', '1s');
  await fleet.submit({ argv: ['true'], requires: { absent: 'label' } });

  const submission = { language_id: 46, source_code: ':' };
  for (const [path, body] of [
    ['', submission],
    ['?wait=true', submission],
    ['/batch', { submissions: [submission] }],
  ])
    expect(await call(`${url}/judge0/submissions${path}`, body, { 'x-auth-token': fleet.token })).toMatchObject({
      status: 503,
      body: { error: 'queue is full' },
    });
  const answer = await call(`${url}/sandboxfusion/${fleet.token}/run_code`, { language: 'bash', code: ':' });
  expect(answer).toMatchObject({ status: 504, body: { detail: expect.stringContaining('in time') } });
});

test('a job that the fleet ends is a 504 or an Internal Error, and a compile that it ends is not remembered', async () => {
  const { fleet, host } = await fleetOnHost(
    { gateway },
    { languages: { script: { source: 'a.sh', compile: ['bash', 'a.sh'], run: ['cat', 'made'] } } },
  );
  async function cancelled(send: (code: string) => ReturnType<typeof call>) {
    const pause = beacon(host.path);
    const code = `if mkdir ${host.path}/${randomUUID()}; then ${pause.wait}; fi; echo built > made`;
    const answer = send(code);
    await pause.started;
    await fleet.cancel((await all(fleet.audit({ kind: 'job.submitted' }))).at(-1).jobId);
    return { code, ...(await answer) };
  }
  const runCode = (language: string) => (code: string) => call(fleet.sandboxfusionUrl, { language, code });

  expect(await cancelled(runCode('bash'))).toMatchObject({ status: 504 });
  const { code, status } = await cancelled(runCode('script'));
  expect(status).toBe(504);
  expect((await runCode('script')(code)).body).toMatchObject({ status: 'Success', run_result: { stdout: 'built\n' } });

  const submit = (source_code: string) =>
    call(`${fleet.judge0Url}/submissions?wait=true`, { language_id: 46, source_code }, { 'x-auth-token': fleet.token });
  expect((await cancelled(submit)).body).toMatchObject({ status: { id: 13 }, message: 'the job was cancelled' });
});

test('a compile that timed out is run again, and so is one whose result was evicted', async () => {
  const languages = { script: { source: 'a.sh', compile: ['bash', 'a.sh'], run: ['cat', 'made'] } };
  const { fleet, host } = await fleetOnHost({ gateway }, { languages, queue: { max_result_bytes: '256k' } });
  const code = `echo >> ${host.path}/runs; mkdir ${host.path}/once && sleep 60; wc -l < ${host.path}/runs > made`;
  const run = async () => (await call(fleet.sandboxfusionUrl, { language: 'script', code, compile_timeout: 0.5 })).body;

  expect(await run()).toEqual({ detail: expect.stringContaining('the compiler reached its timeout') });
  for (let time = 0; time < 2; time++) expect(await run()).toMatchObject({ run_result: { stdout: '2\n' } });
  for (let time = 0; time < 4; time++) await fleet.run({ shell: 'yes | head -c 60000' });
  expect(await run()).toMatchObject({ run_result: { stdout: '3\n' } });
});

test("the time that a toolchain needs for itself is added to the client's compile timeout", async () => {
  const busy = 'import time\nwhile time.process_time() < 0.6: pass';
  const slow = { source: 'a', compile: ['python3', '-c', busy], run: ['true'] };
  const { fleet } = await fleetOnHost({ gateway }, { languages: { slow, excused: { ...slow, compile_setup: '10s' } } });
  const statusOf = async (language: string) =>
    (await call(fleet.sandboxfusionUrl, { language, code: '', compile_timeout: 0.2 })).body.compile_result?.status;
  // On a busy machine the clock ends the first, which is a 504.
  expect(await Promise.all(['slow', 'excused'].map(statusOf))).toEqual([
    expect.toBeOneOf(['TimeLimitExceeded', undefined]),
    'Finished',
  ]);
});

test('run_code waits for a first worker, where Judge0 says that there is none', async () => {
  const { fleet, worker } = await fleetOnHost({ gateway, concurrency: 0 });
  const answer = call(fleet.sandboxfusionUrl, { language: 'bash', code: 'echo late' });
  const submission = { language_id: 46, source_code: ':' };
  expect(await call(`${fleet.judge0Url}/submissions`, submission, { 'x-auth-token': fleet.token })).toMatchObject({
    status: 503,
  });
  await worker();
  expect((await answer).body).toMatchObject({ status: 'Success', run_result: { stdout: 'late\n' } });
});

test('run_code gives the right answer although its gateway loses Redis and its worker is stopped', async () => {
  const server = await redisProcess();
  const proxy = await faultyProxy(server.port);
  const { host, token, worker, gateway: startGateway } = await remoteFleet(server.url);
  const flags = ['--dialect', 'sandboxfusion', '--redis-url', server.url('producer', proxy.port)];
  const [first, { url, printed }] = await Promise.all([worker('--drain', '0'), startGateway(...flags)]);
  const pause = beacon(host.path);
  const code = `if mkdir ${host.path}/once; then ${pause.wait}; fi; echo right`;

  proxy.refuse();
  const answer = call(`${url}/sandboxfusion/${token}/run_code`, { language: 'bash', code });
  await printed(/upkeep failed/);
  proxy.heal();
  await pause.started;
  first.subprocess.kill('SIGTERM');
  await worker();
  expect(await answer).toMatchObject({ status: 200, body: { status: 'Success', run_result: { stdout: 'right\n' } } });
});

test('a worker that stalls once, in a compile or in a run, does not fail a right program', async () => {
  const languages = { stalling: { source: 'a', compile: ['sleep', '1.1'], run: ['true'] } };
  const { fleet, host } = await fleetOnHost({ gateway }, { languages });
  const answers = await Promise.all([
    call(fleet.sandboxfusionUrl, { language: 'stalling', code: '', compile_timeout: 1 }),
    call(fleet.sandboxfusionUrl, { language: 'bash', code: `mkdir ${host.path}/once && sleep 1.1; :`, run_timeout: 1 }),
  ]);
  expect(answers.map(({ body }) => body.status)).toEqual(['Success', 'Success']);
});

test('Judge0 does not blame a program or a source for a core that it was not given', async () => {
  const stalled = { source: 'a', compile: ['sleep', '60'], compile_limits: { timeoutMs: 100 }, run: ['true'] };
  const { fleet } = await fleetOnHost({ gateway }, { languages: { stalled: { ...stalled, judge0_ids: [1] } } });
  const submit = async (body: object) =>
    (await call(`${fleet.judge0Url}/submissions?wait=true&fields=*`, body, { 'x-auth-token': fleet.token })).body;
  // As on a busy worker, it has the core for only a part of its time.
  const starved = 'import time\nwhile time.process_time() < 0.6: pass\ntime.sleep(60)';
  expect(
    await Promise.all([
      submit({ language_id: 71, source_code: starved, wall_time_limit: 6 }),
      submit({ language_id: 1, source_code: 'a' }),
      submit({ language_id: 46, source_code: ':' }),
    ]),
  ).toMatchObject([
    { status_id: 13, message: expect.stringContaining('too busy') },
    { status_id: 13, message: expect.stringContaining('the compiler') },
    { status_id: 3, wall_time_limit: '30.0' },
  ]);
});

test('a language whose only worker is restarting is not taken for an unknown one', async () => {
  const { fleet, host, worker } = await fleetOnHost({ gateway });
  const languages = { mode: { source: 'a', run: ['cat', 'a'], judge0_ids: [1] } };
  const flags = ['--policy', temporaryFile('policy.yaml', JSON.stringify({ ...host.policy, languages }))];
  const submit = async (language_id: number) =>
    (
      await call(
        `${fleet.judge0Url}/submissions?wait=true`,
        { language_id, source_code: 'a' },
        { 'x-auth-token': fleet.token },
      )
    ).status;
  const { subprocess } = await worker(...flags);
  await expect.poll(() => submit(1)).toBe(201);
  subprocess.kill('SIGTERM');
  await subprocess;
  const listed = async () =>
    (await call(`${fleet.judge0Url}/languages/1`, undefined, { 'x-auth-token': fleet.token })).status;
  await expect.poll(listed).toBe(404);

  const answer = call(fleet.sandboxfusionUrl, { language: 'mode', code: 'back' });
  expect([await submit(1), await submit(2)]).toEqual([503, 422]);
  await worker(...flags);
  expect((await answer).body).toMatchObject({ status: 'Success', run_result: { stdout: 'back' } });
});
