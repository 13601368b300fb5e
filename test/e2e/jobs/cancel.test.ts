import { existsSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { connect } from 'execfleet';
import { execTool, shellTool } from 'execfleet/tools';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseLines, toLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { asUser } from '../../support/redis/acl.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { bearer, call } from '../../support/servers/servers.ts';

/** It ignores SIGTERM, has a child in another session, and asks for a long grace. */
function stubborn(directory: string) {
  const { hold, ...events } = beacon(directory);
  const shell = `trap '' TERM; echo partial; ${hold}; setsid sleep 900 & sleep 900`;
  return { ...events, job: { shell, limits: { graceMs: 5000, timeoutMs: 600_000 } } };
}

const CUT_SHORT = { outcome: 'cancelled', ok: false, exitCode: null, error: null, attempt: 1, stdout: 'partial\n' };
const NEVER_RAN = { outcome: 'cancelled', attempt: 0 };
/** For a job that may have got the slot of one that was cancelled just before it. */
const CANCELLED = { outcome: 'cancelled' };

describe.each(['Redis', 'the gateway'])('over %s', (way) => {
  async function open(options = {}, policy = {}) {
    const { host, fleet } = await fleetOnHost({ ...options, gateway: {} }, policy);
    const address = way === 'Redis' ? { redisUrl: asUser('producer', fleet.redisUrl) } : { url: fleet.url };
    const client = await connect({ ...address, token: fleet.token });
    onTestFinished(client.close);
    return { host, fleet, client };
  }

  test('any client can cancel a job, waiting or running, once; and one that has ended keeps its result', async () => {
    const { host, fleet, client } = await open({ concurrency: 1 });
    const done = await fleet.run({ argv: ['true'] });
    const { job, started, ended } = stubborn(host.path);
    const [running, waiting] = [await fleet.submit(job), await fleet.submit({ shell: `touch ${host.path}/ran` })];
    await started;

    expect(await client.cancel(waiting.id)).toMatchObject(NEVER_RAN);
    const [first, second] = await Promise.all([client.cancel(running.id), running.cancel(), ended]);
    expect(first).toMatchObject({ ...CUT_SHORT, signal: 'SIGKILL' });
    expect([second, await client.cancel(done.id)]).toEqual([first, done]);
    await expect(client.cancel('absent')).rejects.toMatchObject({ code: 'not_found' });

    expect((await fleet.eventsOf(running.id)).slice(2)).toMatchObject([
      { kind: 'job.cancel_requested', payload: { by: 'dev' } },
      { kind: 'job.finished', payload: { outcome: 'cancelled' } },
    ]);
    expect(existsSync(`${host.path}/ran`)).toBe(false);
  });

  test('a signal cancels the job of run and of submit, and one that has aborted submits nothing', async () => {
    const { host, fleet, client } = await open();
    const [one, other, stop] = [stubborn(host.path), stubborn(host.path), new AbortController()];
    const running = client.run(one.job, { signal: stop.signal });
    const { id } = await client.submit(other.job, { signal: stop.signal });
    await Promise.all([one.started, other.started]);
    stop.abort(new Error('enough'));

    expect([await running, await fleet.result(id)]).toMatchObject([CUT_SHORT, CUT_SHORT]);
    await expect(client.run({ argv: ['true'] }, { signal: stop.signal })).rejects.toThrow('enough');
    expect(await all(fleet.results())).toHaveLength(2);
  });

  test('a job that is on its way in when the signal aborts is cancelled too, even if the client then closes', async () => {
    const { fleet, client } = await open({ concurrency: 0 });
    const stop = new AbortController();
    await fleet.redis.client('PAUSE', 60_000, 'WRITE');
    const submitting = client.submit({ argv: ['true'] }, { signal: stop.signal });
    await nextTurn();
    stop.abort();
    await fleet.redis.client('UNPAUSE');
    const { id } = await submitting;
    await client.close();
    expect(await fleet.inspect(id)).toMatchObject({ result: NEVER_RAN });
  });

  test('runMany cancels the jobs in hand, yields their results, and then throws, though its source has stalled', async () => {
    const { host, fleet, client } = await open({ concurrency: 1 });
    const [{ job, started }, stop] = [stubborn(host.path), new AbortController()];
    async function* jobs() {
      yield* Array(15).fill(job);
      await started;
      stop.abort(new Error('enough'));
      await new Promise(() => {});
    }
    const results = [];
    const reading = (async () => {
      for await (const result of client.runMany(jobs(), { signal: stop.signal })) results.push(result);
    })();
    await expect(reading).rejects.toThrow('enough');
    expect(results).toMatchObject([CUT_SHORT, ...Array(14).fill(CANCELLED)]);
    expect(await fleet.status()).toMatchObject({ waiting: 0, running: 0 });
  });

  test('a signal ends a wait for room', async () => {
    const { client } = await open({ concurrency: 0 }, { queue: { max_waiting: 1 } });
    await client.submit({ argv: ['true'] });
    const waiting = client.submit({ argv: ['true'] }, { waitForRoom: true, signal: AbortSignal.timeout(50) });
    await expect(waiting).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  test('an idempotency key gives the same result again, and refuses a different job', async () => {
    const { client } = await open();
    const job = { argv: ['date', '+%N'], idempotencyKey: 'once' };
    expect(await client.run(job)).toEqual(await client.run({ idempotencyKey: 'once', argv: job.argv }));
    await expect(client.run({ ...job, argv: ['date'] })).rejects.toMatchObject({ code: 'idempotency_conflict' });
  });
});

test("at the gateway, only an operator may cancel another subject's job", async () => {
  const { fleet } = await fleetOnHost({ concurrency: 0, gateway: {} });
  const { id } = await fleet.submit({ argv: ['true'] });
  async function cancelAs(...roles: string[]) {
    const token = await fleet.issueToken({ subject: 'other', roles });
    return (await call(`${fleet.url}/v1/jobs/${id}/cancel`, '', bearer(token))).status;
  }
  expect([await cancelAs(), await cancelAs('auditor'), await cancelAs('operator')]).toEqual([404, 403, 200]);
  expect((await fleet.eventsOf(id))[1].payload).toEqual({ by: 'other', subject: 'dev' });
});

test("the two tools report a cancel as a failure, and not as the command's own ending", async () => {
  const { host, fleet } = await fleetOnHost();
  const [one, other, stop] = [stubborn(host.path), stubborn(host.path), new AbortController()];
  const answers = Promise.all([
    execTool(fleet).call({ argv: ['/bin/sh', '-c', one.job.shell] }, { signal: stop.signal }),
    shellTool(fleet).call({ command: other.job.shell }, { signal: stop.signal }),
  ]);
  await Promise.all([one.started, other.started]);
  stop.abort();
  expect(await answers).toEqual([
    { ok: false, error: 'tool_failed', message: 'the job was cancelled' },
    { error: 'Command failed: the job was cancelled', output: 'partial\n' },
  ]);
});

describe('on the command line', () => {
  test('cancel prints each result, and says which job it could not find', async () => {
    const { host, fleet, cli } = await fleetOnHost();
    const { job, started } = stubborn(host.path);
    const { id } = await fleet.submit(job);
    await started;
    const { exitCode, stdout, stderr } = await cli(['cancel', 'absent', id]);
    expect([exitCode, parseLines(stdout)]).toMatchObject([1, [CUT_SHORT]]);
    expect(stderr).toContain('not_found: there is no job "absent"');
  });

  test('Ctrl-C cancels the job of run, and its output so far is printed', async () => {
    const { host, cli } = await fleetOnHost();
    const { job, started, ended } = stubborn(host.path);
    const running = cli(['run', '--shell', '--', job.shell]);
    await started;
    running.kill('SIGINT');
    expect(await running).toMatchObject({ exitCode: 130, stdout: 'partial\n', stderr: 'execfleet: cancelled\n' });
    await ended;
  });

  test('Ctrl-C cancels the jobs of batch, but not those that submit has printed', async () => {
    const { host, fleet, cli } = await fleetOnHost({ concurrency: 1 }, { queue: { max_waiting: 2 } });
    const { job, started } = stubborn(host.path);
    const input = toLines(Array(10).fill(job));
    const waitingIs = (count: number) => expect.poll(async () => (await fleet.status()).waiting).toBe(count);
    const batch = cli(['batch', '-'], { input });
    await started;
    await waitingIs(2);
    batch.kill('SIGINT');
    const { exitCode, stdout } = await batch;
    expect([exitCode, parseLines(stdout)]).toMatchObject([130, [CUT_SHORT, CANCELLED, CANCELLED]]);

    const submit = cli(['submit', '--wait-for-room', '-'], {
      input: toLines(Array(10).fill({ argv: ['sleep', '900'] })),
    });
    await expect.poll(fleet.status).toMatchObject({ waiting: 2, running: 1 });
    submit.kill('SIGINT');
    expect((await submit).stdout.trim().split('\n')).toHaveLength(3);
    expect(await fleet.status()).toMatchObject({ waiting: 2, running: 1 });
  });
});
