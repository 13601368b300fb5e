import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { verifyReceipt, verifyResult } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine, parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';

const echo = (text: string) => ({ argv: ['/bin/echo', text] });
const passes = (text: string) => ({ exitCode: 0, stdout: expect.stringContaining(text) });
const fails = (text: string) => ({ exitCode: 1, stdout: expect.stringMatching(`^NOT VERIFIED\n[^]*${text}`) });

/** Has the notary's public key, and nothing else of the fleet's. */
function outsiderOf({ dir }: { dir: string }) {
  const key = temporaryFile('notary.pub', readFileSync(`${dir}/notary/notary.pub`));
  const { cli } = commandLine();
  return (...args: string[]) => cli(['audit', 'verify', '--notary-public-key', key, ...args]);
}

test('an outsider verifies an export however it was saved, and catches each kind of tampering', async () => {
  const fleet = await localFleet({ auditTail: 0 });
  const { cli } = commandLine(fleet.dir);
  await fleet.run(echo('one'));
  const earlier = temporaryFile('earlier', await fleet.checkpoint());
  await fleet.run(echo('two'));
  const [{ stdout: note }, { stdout: log }] = await Promise.all([
    cli(['audit', 'checkpoint']),
    cli(['audit', 'export']),
  ]);
  const outsider = outsiderOf(fleet);
  const verify = (content: string | Buffer, checkpoint: string | Buffer = note, ...more: string[]) =>
    outsider('--checkpoint', temporaryFile('checkpoint', checkpoint), ...more, temporaryFile('log', content));
  const fromWindows = (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');
  const edited = log.replace('"two"', '"2"');

  expect(await verify(fromWindows(log), fromWindows(note), '--earlier', earlier)).toMatchObject(
    passes('consistent: from 4 events to 7'),
  );
  expect(await verify(gzipSync(`\ufeff${log.trimEnd()}`), readFileSync(earlier))).toMatchObject(passes('unsealed: 3'));
  expect(await verify(edited, note, '--earlier', earlier)).toMatchObject(fails('events 5 to 7 are not as signed'));
  expect(await verify(log.replace(/.*\n$/, ''))).toMatchObject(fails('cut off: event 7 is missing'));
  expect(await verify(log, note.replace('\n7\n', '\n6\n'))).toMatchObject(fails('the checkpoint is forged'));
  expect(await outsider(temporaryFile('log', log))).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('--checkpoint'),
  });
  expect(await cli(['audit', 'verify', temporaryFile('log', edited)])).toMatchObject(
    fails('line 6: this is not event 6'),
  );
  expect(await cli(['audit', 'verify', '--earlier', earlier, '--proof-only'])).toMatchObject(
    passes('consistent: from 4'),
  );
  const backwards = ['--earlier', temporaryFile('later', note), '--checkpoint', earlier];
  expect(await cli(['audit', 'verify', ...backwards])).toMatchObject(fails('not consistent'));
});

test('the live log and the archive are each verified for what they hold, and the archive needs no fleet', async () => {
  const dir = temporaryDirectory();
  const fleet = await localFleet({ dir });
  const { cli } = commandLine(dir);
  const { id } = await fleet.run(echo('one'));
  await fleet.checkpoint();
  expect(await cli(['audit', 'verify'])).toMatchObject(passes('verified: 4 events'));
  const copy = temporaryDirectory();
  cpSync(`${dir}/notary`, copy, { recursive: true });
  await fleet.redis.xdel('execfleet:{default}:audit', '2-0');
  expect(await cli(['audit', 'verify'])).toMatchObject(fails('event 2 is missing'));
  await fleet.close();

  expect(await cli(['audit', 'verify'])).toMatchObject(fails('the notary has stopped signing'));
  expect(await cli(['audit', 'verify', '--notary-dir', copy])).toMatchObject(passes('verified: 4 events'));
  expect(JSON.parse((await cli(['audit', 'receipt', id])).stdout).events).toHaveLength(3);
  const segment = `${copy}/segments/${readdirSync(`${copy}/segments`)[0]}`;
  writeFileSync(segment, gzipSync(gunzipSync(readFileSync(segment)).toString().replace('"one"', '"1"')));
  expect(await cli(['audit', 'verify', '--notary-dir', copy])).toMatchObject(fails('line 3: this is not event 3'));
});

test('a receipt shows an outsider what ran, under whose token and policy, and which result came out', async () => {
  const fleet = await localFleet();
  const [result, other] = [await fleet.run(echo('\x1b[2J\u009b')), await fleet.run(echo('other'))];
  const { stdout } = await commandLine(fleet.dir).cli(['audit', 'receipt', result.id]);
  const [receipt, key] = [JSON.parse(stdout), `${fleet.dir}/notary/notary.pub`];
  const files = [
    '--receipt',
    temporaryFile('receipt', stdout),
    '--result',
    temporaryFile('result', JSON.stringify(result, null, 2)),
  ];
  const outsider = outsiderOf(fleet);

  const shown = await outsider(...files, '--worker-public-keys', `${fleet.dir}/workers`);
  const { tokenId, sha256, signature } = result.provenance;
  for (const fact of ['["/bin/echo","\\u001b[2J\\u009b"]', tokenId, sha256.policy, `key ${signature?.key} signed it`])
    expect(shown).toMatchObject(passes(fact));
  expect(await outsider(...files)).toMatchObject(passes('NOT checked'));

  const twoOutputs = temporaryFile('result', JSON.stringify(result).replace('{', '{"stdout":"forged",'));
  expect(await outsider(...files.with(3, twoOutputs))).toMatchObject(fails('two members with one name'));

  const [first, second, third] = receipt.events;
  const forgeries = [
    [receipt, other, 'not the one'],
    [receipt, { ...result, stdout: 'forged' }, 'not the one'],
    [{ ...receipt, events: [first, second] }, result, 'records no result'],
    [
      { ...receipt, events: [{ ...second, event: second.event.replace('echo', 'true') }] },
      undefined,
      'not in the signed log',
    ],
    [{ ...receipt, events: [first, third, third] }, undefined, 'repeated'],
    [{ ...receipt, jobId: other.id }, undefined, 'not about job'],
    [{ ...receipt, events: [] }, undefined, 'malformed'],
  ];
  for (const [forged, its, complaint] of forgeries) expect(() => verifyReceipt(forged, key, its)).toThrow(complaint);
  expect(() => verifyReceipt(receipt, `${fleet.dir}/keys`)).toThrow("not signed with the notary's key");
});

test('each worker signs with a key of its own, which it keeps; a result that was merely written into Redis does not pass', async () => {
  const { fleet, worker, cli } = await fleetOnHost();
  const keyOf = ({ match }) => JSON.parse(match[0]).key;
  const second = await worker();
  second.subprocess.kill('SIGKILL');
  await second.subprocess;
  const again = await worker();
  again.subprocess.kill('SIGTERM');
  await again.subprocess;
  const [keys, result] = [`${fleet.dir}/workers`, await fleet.run(echo('true'))];
  expect([keyOf(again), verifyResult(result, keys) === keyOf(second)]).toEqual([keyOf(second), false]);
  expect(() => verifyResult(result, `${keys}/worker-2.pub`)).toThrow("not among the workers' keys");

  const unsigned = { ...result, provenance: { ...result.provenance, signature: null } };
  for (const [at, forged] of [{ ...result, exitCode: 1 }, { ...result, more: 1 }, unsigned].entries()) {
    await fleet.redis
      .multi()
      .xadd('execfleet:{default}:results', `${at + 2}-0`, 'result', JSON.stringify(forged))
      .hincrby('execfleet:{default}:state', 'resultSeq', 1)
      .exec();
  }
  const verdicts = (await all(fleet.results())).map(async (each) => verifyResult(each, keys) && 'signed');
  expect(await Promise.all(verdicts.map((verdict) => verdict.catch(({ code }) => code)))).toEqual([
    'signed',
    ...Array(3).fill('not_verified'),
  ]);
  expect(await cli(['audit', 'verify', '--result', '-'], { input: JSON.stringify(unsigned) })).toMatchObject(
    fails('no signature'),
  );
});

test('export and tail filter, and tail looks back through the archive for its lines', async () => {
  const fleet = await localFleet({ auditTail: 0 });
  const { cli } = commandLine(fleet.dir);
  const { id } = await fleet.run(echo('\x1b[2J\u009b'), { token: await fleet.issueToken({ subject: 'other' }) });
  await all(fleet.runMany(Array(10).fill(echo('later'))));
  await fleet.checkpoint();
  const seqs = async (...args: string[]) => parseLines((await cli(['audit', ...args])).stdout).map(({ seq }) => seq);

  expect(await seqs('export', '--job', id, '--kind', 'job.submitted,tool', '--since', '1h')).toEqual([2, 3]);
  expect(await seqs('export', '--archive', '--subject', 'other', '--from', '3', '--until', '2999-01-01')).toEqual([
    3, 4,
  ]);
  expect(await seqs('tail', '--no-follow', '--json', '-n', '2', '--subject', 'other')).toEqual([3, 4]);
  expect((await cli(['audit', 'export', '--text', '--job', id])).stdout).toContain(
    'other ["/bin/echo","\\u001b[2J\\u009b"]',
  );
  expect(await cli(['audit', 'export', '--since', 'yesterday'])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('--since must be a date'),
  });
});
