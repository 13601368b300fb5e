import { describe, expect, test } from 'vitest';
import { commandLine, sharedHost } from '../../support/fleet/cli.ts';
import { fleetOver, HOST_CAPABILITIES } from '../../support/fleet/fleet.ts';
import { all } from '../../support/redis/redis.ts';

// With no blob store, so that files count against Redis's budget.
const withQueue = (queue: object) => ({ policy: sharedHost({ queue }).policyFile, blobStore: 'none' });
const collecting = (size: string) => ({ shell: `echo made; head -c ${size} /dev/zero > f`, collect: ['f'] });

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test("one subject's large results evict its own, which say so, and leave another's whole", async () => {
    const { fleet, client, clientFor } = await fleetOver(way, withQueue({ max_result_bytes: '1m' }));
    const quiet = await clientFor(await fleet.issueToken({ subject: 'quiet', capabilities: HOST_CAPABILITIES }));
    const { id } = await quiet.run({ argv: ['echo', 'right'] });
    const noisy = [];
    for (let n = 1; n <= 5; n++) noisy.push((await client.run({ ...collecting('400K'), metadata: { n } })).id);

    expect(await quiet.result(id)).toMatchObject({ ok: true, stdout: 'right\n' });
    const evicted = { ok: false, error: { code: 'evicted' }, outcome: 'exited', exitCode: 0, metadata: { n: 1 } };
    expect(await client.result(noisy[0])).toMatchObject(evicted);
    const streamed = await all(client.results({ subject: 'dev' }));
    expect([streamed[0], streamed.map(({ ok }) => ok)]).toMatchObject([evicted, [false, false, false, true, true]]);
    expect(await all(quiet.results({ subject: 'quiet' }))).toMatchObject([{ id, stdout: 'right\n' }]);
    const consumed = await all(quiet.consumeResults({ group: 'g', follow: false }));
    expect(consumed.map(({ result }) => result.id)).toEqual(way === 'HTTP' ? [id] : [id, ...noisy]);

    const printed = await commandLine(fleet.dir).cli(['result', noisy[0]]);
    expect([printed.exitCode, JSON.parse(printed.stdout).error.code]).toEqual([0, 'evicted']);
  });

  test('a result that cannot fit is too_large, is signed as such, and blocks no later job', async () => {
    const { fleet, client } = await fleetOver(way, withQueue({ max_bytes: '2m' }));
    const tooLarge = { ok: false, outcome: 'exited', exitCode: 0, error: { code: 'too_large' } };
    for (const size of ['3M', '512K']) {
      const result = await client.run(collecting(size));
      expect([result, result.files]).toMatchObject([{ ...tooLarge, stdout: 'made\n' }, {}]);
      expect(result.error?.message).toMatch(/512 KiB.*queue.max_result_bytes/);
    }
    const flood = await client.run({ shell: 'seq 150000', limits: { outputBytes: '1m' } });
    expect(flood).toMatchObject({ ...tooLarge, stdout: '', stdoutTruncated: true, stdoutBytes: 938_895 });
    const verified = await commandLine(fleet.dir).cli(['audit', 'verify', '--result', '-'], {
      input: JSON.stringify(flood),
    });
    expect(verified).toMatchObject({ exitCode: 0 });
    expect((await client.run(collecting('400K'))).ok).toBe(true);
  });
});
