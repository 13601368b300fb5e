import { randomUUID } from 'node:crypto';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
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

  expect(await run()).toMatchObject({ status: 'Failed', compile_result: { status: 'TimeLimitExceeded' } });
  for (let time = 0; time < 2; time++) expect(await run()).toMatchObject({ run_result: { stdout: '2\n' } });
  for (let time = 0; time < 4; time++) await fleet.run({ shell: 'yes | head -c 60000' });
  expect(await run()).toMatchObject({ run_result: { stdout: '3\n' } });
});

test("the time that a toolchain needs for itself is added to the client's compile timeout", async () => {
  const slow = { source: 'a', compile: ['sleep', '0.3'], run: ['true'] };
  const { fleet } = await fleetOnHost({ gateway }, { languages: { slow, excused: { ...slow, compile_setup: '10s' } } });
  const statusOf = async (language: string) =>
    (await call(fleet.sandboxfusionUrl, { language, code: '', compile_timeout: 0.2 })).body.compile_result.status;
  expect(await Promise.all(['slow', 'excused'].map(statusOf))).toEqual(['TimeLimitExceeded', 'Finished']);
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
