import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import canonicalize from 'canonicalize';
import { connect, ExecfleetError } from 'execfleet';
import { describe, expect, onTestFinished, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { asUser } from '../../support/redis/acl.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';

const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
const echo = (text: unknown) => ({ argv: ['/bin/echo', '-n', String(text)] });

describe.each(['Redis', 'the gateway'])('over %s', (way) => {
  async function open(options = {}) {
    const fleet = await localFleet({ ...options, gateway: {} });
    const address =
      way === 'Redis' ? { redisUrl: asUser('producer', fleet.redisUrl) } : { url: fleet.url, token: fleet.token };
    const client = await connect({ ...address, token: fleet.token });
    onTestFinished(client.close);
    return { ...fleet, ...client, address, close: () => client.close().then(fleet.close) };
  }

  test('a job gives one result, whose provenance and audit events can be checked from outside', async () => {
    const fleet = await open();
    const job = {
      argv: ['/bin/echo', 'hi'],
      cwd: '/tmp',
      env: { KEY: 'canary' },
      limits: { timeoutMs: 5000 },
      metadata: { task: [1, null] },
    };
    const result = await fleet.run(job);

    expect(result).toMatchObject({
      ...{
        attempt: 1,
        outcome: 'exited',
        ok: true,
        exitCode: 0,
        signal: null,
        error: null,
        files: {},
        metadata: job.metadata,
      },
      ...{ stdout: 'hi\n', stderr: '', stdoutBytes: 3, stderrBytes: 0, stdoutTruncated: false, stderrTruncated: false },
      provenance: {
        ...{
          subject: 'dev',
          worker: (await fleet.status()).workers[0].id,
          isolation: fleet.isolation,
          limits: { timeoutMs: 5000 },
        },
        sha256: {
          job: sha256(canonicalize(job)),
          program: sha256(readFileSync('/bin/echo')),
          stdout: sha256('hi\n'),
          stderr: sha256(''),
        },
      },
    });
    expect(await all(fleet.results())).toEqual([result]);

    const events = (await all(fleet.audit())).filter(({ jobId }) => jobId !== null);
    const { tokenId, sha256: digests } = result.provenance;
    expect(events).toMatchObject([
      {
        seq: 2,
        v: 1,
        jobId: result.id,
        kind: 'job.submitted',
        payload: { subject: 'dev', tokenId, jobSha256: digests.job },
      },
      {
        seq: 3,
        kind: 'tool.call.dispatched',
        payload: { tool: 'Exec', args: { argv: job.argv, env: ['KEY'] }, policySha256: digests.policy },
      },
      { seq: 4, kind: 'job.finished', payload: { outcome: 'exited', resultSha256: sha256(canonicalize(result)) } },
    ]);
    expect(JSON.stringify(events)).not.toMatch(new RegExp(`canary|${fleet.token.slice(-20)}`));
  });

  test('shell and python jobs run, and a failure is a result and not an error', async () => {
    const fleet = await open();
    expect(await fleet.run({ shell: 'echo $A >&2; exit 3', env: { A: 'a' } })).toMatchObject({
      ok: false,
      exitCode: 3,
      stderr: 'a\n',
    });
    expect(await fleet.run({ python: 'print(6 * 7)' })).toMatchObject({ ok: true, stdout: '42\n' });
    expect(await fleet.run({ argv: ['absent'] })).toMatchObject({
      outcome: 'failed',
      exitCode: null,
      error: { code: 'start_failed' },
    });
  });

  test('submit resolves before the job ends, and any client can ask for the result, before or after', async () => {
    const host = sharedHost();
    const fleet = await open({ policy: host.policy });
    const { wait, started, release } = beacon(host.path);
    const handle = await fleet.submit({ shell: `${wait}; echo done` });
    await started;

    const other = await connect(fleet.address);
    onTestFinished(other.close);
    const early = other.result(handle.id);
    expect(await other.inspect(handle.id)).toMatchObject({ state: 'running' });
    await expect(other.result(handle.id, { signal: AbortSignal.timeout(1) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    release();

    expect(await early).toMatchObject({ id: handle.id, stdout: 'done\n' });
    expect([await handle.result(), await other.result(handle.id)]).toEqual([await early, await early]);
  });

  test('what the SDK can tell is refused with a typed error, and never reaches Redis', async () => {
    const fleet = await open({ concurrency: 0 });
    const weak = await fleet.issueToken({ subject: 'weak', limits: { timeoutMs: 1000 } });
    const elsewhere = await fleet.issueToken({ subject: 'a', namespace: 'elsewhere' });
    const errors = await Promise.all(
      [
        fleet.submit({ argv: [] }),
        fleet.run({ shell: 'true' }, { token: weak }),
        fleet.run({ ...echo(1), limits: { timeoutMs: 1001 } }, { token: weak }),
        fleet.run(echo(1), { token: elsewhere }),
        fleet.run(echo(1), { token: 'nonsense' }),
        fleet.run(echo(1), { token: null }),
        fleet.run(echo(1), { tokn: weak }),
        all(fleet.runMany(echo(1))),
        fleet.result('no-such-job'),
        fleet.result('*{}\n'),
        connect({ redisUrl: `unix://${temporaryDirectory()}/absent.sock` }),
        connect({ dir: temporaryDirectory() }),
        connect({ redis: fleet.redisUrl }),
      ].map((call) => call.catch((error) => error)),
    );
    expect(errors.map((error) => error instanceof ExecfleetError && error.code)).toEqual([
      ...[
        'invalid_args',
        'permission_denied',
        'permission_denied',
        'unauthenticated',
        'unauthenticated',
        'invalid_args',
        'invalid_args',
        'invalid_args',
      ],
      ...['not_found', 'not_found', 'unavailable', 'unavailable', 'invalid_args'],
    ]);
    expect(await all(fleet.audit())).toEqual([]);
  });

  test("the policy's bound is in force with no worker, and closing ends a wait", async () => {
    const fleet = await open({ concurrency: 0, policy: { queue: { max_waiting_per_subject: 10 } } });
    const outcomes = await Promise.allSettled(Array.from({ length: 200 }, () => fleet.submit(echo(1))));
    const handles = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
    expect(handles).toHaveLength(10);
    await expect(fleet.run(echo(1))).rejects.toMatchObject({ code: 'queue_full' });

    const waiting = handles[0].result().catch((error) => error);
    await fleet.close();
    expect(await waiting).toMatchObject({ code: 'unavailable' });
    expect(existsSync(fleet.dir)).toBe(false);
  });

  describe('runMany', () => {
    test('gives every job a result, in order, through a queue far smaller than the batch', async () => {
      const fleet = await open({
        policy: { commands: [{ name: 'echo', capabilities: [] }], queue: { max_waiting: 2 } },
      });
      const jobs = Array.from({ length: 60 }, (_, index) =>
        index === 7 ? { argv: [], metadata: { index } } : echo(index),
      );
      const results = await all(fleet.runMany(jobs));
      expect(results.map(({ stdout }) => stdout)).toEqual(jobs.map((_, index) => (index === 7 ? '' : String(index))));
      expect(results[7]).toMatchObject({ outcome: 'denied', error: { code: 'invalid_args' }, metadata: { index: 7 } });
    });

    test('takes no more from the iterable than its window, and lets go of it when the consumer stops', async () => {
      const fleet = await open();
      let [taken, yielded, mostAhead] = [0, 0, 0];
      let released = false;
      function* endless() {
        try {
          for (;;) {
            mostAhead = Math.max(mostAhead, ++taken - yielded);
            yield echo(taken);
          }
        } finally {
          released = true;
        }
      }
      for await (const _ of fleet.runMany(endless(), { window: 5 })) {
        // A slow consumer, so that the window fills.
        await fleet.run(echo('meanwhile'));
        if (++yielded === 20) break;
      }
      await expect.poll(() => released).toBe(true);
      expect(mostAhead).toBe(5);
    });

    test('can yield results as they come', async () => {
      const host = sharedHost();
      const fleet = await open({ policy: host.policy });
      const { wait, started, release } = beacon(host.path);
      const results = fleet.runMany([{ shell: `${wait}; printf slow` }, echo('quick')], { ordered: false });
      expect((await results.next()).value?.stdout).toBe('quick');
      await started;
      release();
      expect((await all(results)).map(({ stdout }) => stdout)).toEqual(['slow']);
    });

    test('yields the results so far before it throws what the iterable threw', async () => {
      const fleet = await open();
      async function* failing() {
        yield echo('first');
        throw new Error('the source broke');
      }
      const results = fleet.runMany(failing());
      expect((await results.next()).value?.stdout).toBe('first');
      await expect(results.next()).rejects.toThrow('the source broke');
    });
  });

  test('both streams can be followed live', async () => {
    const fleet = await open();
    const [events, results] = [fleet.audit({ follow: true, from: 4 }), fleet.results({ follow: true })];
    const next = Promise.all([events.next(), results.next()]);
    const result = await fleet.run(echo('live'));
    expect(await next).toMatchObject([{ value: { seq: 4, kind: 'job.finished' } }, { value: result }]);
  });
});

test('a fleet with a directory keeps its results, waiting jobs and keys, however long the path', async () => {
  const dir = join(temporaryDirectory(), 'a directory with a long name #'.repeat(4));
  const first = await localFleet({ dir });
  const result = await first.run(echo('kept'));
  expect((await commandLine(dir).cli(['result', result.id])).stdout).toContain('"kept"');
  await expect(localFleet({ dir })).rejects.toThrow('already running');
  await first.close();

  const idle = await localFleet({ dir, concurrency: 0 });
  const { id } = await idle.submit(echo('waited'), { token: first.token });
  await idle.close();

  const last = await localFleet({ dir });
  expect([await last.result(result.id), await last.result(id)]).toMatchObject([result, { stdout: 'waited' }]);
});
