import { LIVE_BOUNDS } from '@execfleet/protocol';
import { describe, expect, test } from 'vitest';
import { commandLine, parseLines } from '../../support/fleet/cli.ts';
import { fleetOver } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { bearer } from '../../support/servers/servers.ts';

const textOf = (chunks: { text: string }[]) => chunks.map(({ text }) => text).join('');

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('output arrives while the job runs, from its start, and another client goes on from a cursor', async () => {
    const { fleet, client, clientFor, host } = await fleetOver(way);
    const job = beacon(host.path);
    const handle = await client.submit({
      shell: String.raw`printf 'one\360\237'; ${job.wait}; printf '\230\200'; printf '\377' >&2`,
    });
    await job.started;
    expect(await fleet.redis.keys('*:live:*')).toEqual([]);

    for await (const chunk of handle) {
      expect(chunk).toEqual({
        seq: 1,
        attempt: 1,
        stream: 'stdout',
        offset: 0,
        missed: 0,
        text: 'one',
        data: Buffer.from('one'),
      });
      break;
    }
    expect(textOf(await all(handle.output({ follow: false })))).toBe('one');
    job.release();
    await handle.result();
    const rest = await all((await clientFor()).output(handle.id, { after: 1 }));
    expect(rest.map(({ seq, missed }) => [seq, missed])).toEqual([
      [2, 0],
      [3, 0],
    ]);
    expect(Object.fromEntries(rest.map(({ stream, offset, data }) => [stream, [offset, data]]))).toEqual({
      stdout: [3, Buffer.from('😀')],
      stderr: [0, Buffer.from([0xff])],
    });
  });

  test('a flood waits for no reader, is kept within the bound, and what is missed is said', async () => {
    const { fleet, client } = await fleetOver(way);
    const handle = await client.submit({ shell: 'yes | head -c 40000000; echo end' }, { live: true });
    const stalled = handle.output();
    await stalled.next();
    expect(await handle.result()).toMatchObject({ ok: true, stdoutBytes: 40_000_004 });
    await stalled.return();

    const chunks = await all(handle);
    const bytes = textOf(chunks).length;
    expect([
      chunks[0].missed > 0,
      textOf(chunks).endsWith('y\nend\n'),
      chunks.at(-1).offset + chunks.at(-1).data.length,
    ]).toEqual([true, true, 40_000_004]);
    expect(bytes / LIVE_BOUNDS.bytes).toSatisfy((share) => share > 0.9 && share <= 1);
    expect((await fleet.status()).storedBytes.results).toBeGreaterThan(bytes);
  });
});

test('a job that nobody followed stored no chunks, and its output comes from its result', async () => {
  const { fleet, client } = await fleetOver('Redis');
  const { id } = await client.run({
    shell: 'echo 0123456789; echo e >&2',
    limits: { outputBytes: 6 },
    output: { keep: 'ends' },
  });
  expect(await all(client.output(id))).toMatchObject([
    { seq: 1, text: '012', offset: 0, missed: 0 },
    { seq: 3, text: '89\n', offset: 8, missed: 1 },
    { seq: 4, text: 'e\n', stream: 'stderr', missed: 0 },
  ]);
  expect(await fleet.redis.keys('*:live:*')).toEqual([]);
  expect(await all(client.output((await client.run({ argv: ['/opt/denied'] })).id))).toEqual([]);
});

test("server-sent events resume from Last-Event-ID, and only for the job's own subject", async () => {
  const { fleet, client } = await fleetOver('HTTP');
  const { id } = await client.run({ shell: 'echo a; echo b >&2' });
  const url = `${fleet.url}/v1/jobs/${id}/output`;
  const response = await fetch(url, { headers: { ...bearer(fleet.token), 'last-event-id': '1' } });
  expect(await response.text()).toBe(
    'id: 2\ndata: {"seq":2,"attempt":1,"stream":"stderr","offset":0,"text":"b\\n","missed":0}\n\nevent: end\ndata: {}\n\n',
  );
  expect((await fetch(url, { headers: bearer(await fleet.issueToken({ subject: 'other' })) })).status).toBe(404);
});

test('run and logs --follow print output before the job ends', async () => {
  const { fleet, host } = await fleetOver('Redis');
  const { started, cli } = commandLine(fleet.dir);
  const job = beacon(host.path);
  const running = await started(['run', '--shell', '--', `echo one; ${job.wait}; echo two >&2`], /one/, 'stdout');
  const [{ jobId: id }] = await fleet.jobEvents();
  const following = await started(['logs', '--follow', id], /one/, 'stdout');
  await job.started;
  job.release();
  for (const { subprocess } of [running, following])
    expect(await subprocess).toMatchObject({ exitCode: 0, stdout: 'one\n', stderr: 'two\n' });
  expect(parseLines((await cli(['logs', '--json', '--after', '1', id])).stdout)).toMatchObject([
    { seq: 2, text: 'two\n' },
  ]);
});
