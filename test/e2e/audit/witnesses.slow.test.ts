import { appendFileSync, cpSync, readFileSync } from 'node:fs';
import { connect, createKeys, verifyReceipt } from 'execfleet';
import { expect, onTestFinished, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { remoteFleet } from '../../support/fleet/remote-fleet.ts';
import { witnessProcess } from '../../support/fleet/witness.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { redisProcess } from '../../support/redis/redis-process.ts';

const echo = (text: string) => ({ argv: ['/bin/echo', text] });
const passes = (text: string) => ({ exitCode: 0, stdout: expect.stringContaining(text) });
const fails = (text: string) => ({ exitCode: 1, stdout: expect.stringMatching(`^NOT VERIFIED\n[^]*${text}`) });
const saved = (value: unknown) => temporaryFile('saved', typeof value === 'string' ? value : JSON.stringify(value));

async function newLogKey(dir: string): Promise<string> {
  createKeys(`${dir}/notary`, 'notary');
  return (await commandLine(dir).cli(['audit', 'verifier-key'])).stdout;
}

test('a notary forks its log, and both the witness, after a crash, and the verifier catch it', async () => {
  const [dir, forkDir] = [temporaryDirectory(), temporaryDirectory()];
  const witness = await witnessProcess('witness.example/w1', await newLogKey(dir));
  const [notaryKey, known] = [`${dir}/notary/notary.pub`, { witnesses: [witness.key] }];
  const start = (from: string) => localFleet({ dir: from, witnesses: [witness.line] });

  const shared = await start(dir);
  const early = await shared.run(echo('both histories have this'));
  await shared.checkpoint(known);
  await shared.close();
  cpSync(dir, forkDir, { recursive: true });

  const real = await start(dir);
  const result = await real.run(echo('real'));
  const receipt = await real.receipt(result.id, known);
  expect(verifyReceipt(receipt, notaryKey, result, known).witnesses).toMatchObject([{ name: 'witness.example/w1' }]);
  await real.close();
  await witness.kill();
  await witness.start();
  const seen = await witness.latest();

  const fork = await start(forkDir);
  const other = await fork.run(echo('forked'));
  // Longer than the real log, so that only the proof can give it away.
  for (const text of ['and', 'longer']) await fork.run(echo(text));
  await witness.running().printed(/refused an inconsistent checkpoint/);
  const forged = await fork.receipt(other.id);
  expect(await witness.latest()).toBe(seen);

  // The notary's key alone does not tell the two apart.
  expect(verifyReceipt(forged, notaryKey, other).jobId).toBe(other.id);
  const unwitnessed = '0 of the 1 required cosignatures, and none from witness.example/w1';
  expect(() => verifyReceipt(forged, notaryKey, other, known)).toThrow(unwitnessed);
  const borrowed = { ...forged, checkpoint: forged.checkpoint + /.*\n$/.exec(receipt.checkpoint)[0] };
  expect(() => verifyReceipt(borrowed, notaryKey, other, known)).toThrow('does not match the checkpoint');
  await expect(fork.receipt(other.id, { ...known, waitMs: 0 })).rejects.toThrow(unwitnessed);
  expect(verifyReceipt(await fork.receipt(early.id), notaryKey, early, known).witnesses).toHaveLength(1);

  const verify = (from: string, ...args: string[]) => commandLine(from).cli(['audit', 'verify', ...args]);
  const required = ['--witnesses', saved(witness.key), '--wait', '0'];
  const bothSizes = saved((await fork.receipt(early.id)).checkpoint + forged.checkpoint);
  expect(
    await Promise.all([
      verify(forkDir),
      verify(forkDir, ...required),
      verify(forkDir, ...required, '--checkpoint', bothSizes),
      verify(forkDir, ...required, '--receipt', saved(forged)),
      verify(forkDir, '--earlier', saved(seen)),
      verify(dir, ...required, '--archive', '--checkpoint', saved(seen)),
      verify(dir, ...required, '--receipt', saved(receipt)),
    ]),
  ).toMatchObject([
    passes('verified'),
    fails(unwitnessed),
    fails(unwitnessed),
    fails(unwitnessed),
    fails('not consistent'),
    passes('witnessed: witness.example/w1'),
    passes('witnessed: witness.example/w1'),
  ]);
});

test('jobs go on while a witness is away, and readers wait for the quorum that they ask for', async () => {
  const server = await redisProcess();
  const { dir, client, token, cli, notary, gateway, worker } = await remoteFleet(server.url);
  const logKey = await newLogKey(dir);
  const [one, two] = await Promise.all([
    witnessProcess('one.example', logKey),
    witnessProcess('two.example', await newLogKey(temporaryDirectory())),
    worker(),
  ]);
  const witnesses = saved(`${one.line}\n${two.line}\n`);
  const startNotary = () => notary('--redis-url', server.url('notary'), '--witnesses', witnesses);
  const sealing = await startNotary();
  const metrics = () => fetch(`${sealing.url}/metrics`).then((response) => response.text());

  await sealing.printed(/two\.example.*answered 404/);
  appendFileSync(`${two.dir}/witness/logs`, logKey);
  two.running().subprocess.kill('SIGHUP');
  await client.checkpoint({ witnesses });

  const { url } = await gateway('--notary-url', sealing.url, '--notary-dir', temporaryDirectory());
  const overHttp = await connect({ url, token, dir: temporaryDirectory() });
  onTestFinished(overHttp.close);
  two.running().subprocess.kill('SIGSTOP');
  const result = await client.run(echo('while it is frozen'));
  const namesOn = (receipt, quorum?: number) =>
    verifyReceipt(receipt, `${dir}/notary/notary.pub`, result, { witnesses, quorum }).witnesses.map(({ name }) => name);
  for (const reader of [client, overHttp]) {
    expect(namesOn(await reader.receipt(result.id, { witnesses, quorum: 1 }), 1)).toEqual(['one.example']);
    await expect(reader.receipt(result.id, { witnesses, waitMs: 0 })).rejects.toThrow('none from two.example');
  }
  await two.kill();
  await expect.poll(metrics).toMatch(/^execfleet_witness_up\{witness="two.example".*\} 0$/m);
  expect(await metrics()).toMatch(/^execfleet_witness_lag_events\{witness="two.example".*\} [1-9]/m);
  for (const name of readFileSync('infra/prometheus/rules.yaml', 'utf8').match(/execfleet_witness_\w+/g))
    expect(await metrics()).toContain(`\n${name}{`);

  // These receipts start with proofs for a checkpoint that the second witness will never cosign.
  const waiting = [client, overHttp].map((reader) => reader.receipt(result.id, { witnesses, waitMs: '2m' }));
  const printing = cli(['audit', 'receipt', '--url', url, '--witnesses', witnesses, '--wait', '2m', result.id]);
  await client.run(echo('the log grows'));
  await client.checkpoint();
  await two.start();
  for (const receipt of [...(await Promise.all(waiting)), JSON.parse((await printing).stdout)])
    expect(namesOn(receipt)).toEqual(['one.example', 'two.example']);

  // A new notary has the old cosignatures, and learns from a 409 where each witness is.
  sealing.subprocess.kill('SIGKILL');
  await sealing.subprocess;
  await startNotary();
  expect(namesOn(await client.receipt(result.id))).toHaveLength(2);
  await client.run(echo('afterwards'));
  const checkpoint = saved((await cli(['audit', 'checkpoint', '--witnesses', witnesses])).stdout);
  const log = saved((await cli(['audit', 'export'])).stdout);
  expect(await cli(['audit', 'verify', '--witnesses', witnesses])).toMatchObject(passes('witnessed: two.example'));
  const outsider = commandLine(undefined, { EXECFLEET_NOTARY_PUBLIC_KEY: `${dir}/notary/notary.pub` });
  const verdict = await outsider.cli([
    'audit',
    'verify',
    '--json',
    '--witnesses',
    witnesses,
    '--checkpoint',
    checkpoint,
    log,
  ]);
  expect(JSON.parse(verdict.stdout)).toMatchObject({
    ok: true,
    witnesses: [{ name: 'one.example' }, { name: 'two.example' }],
  });
  expect(await server.admin.acl('LOG')).toEqual([]);

  expect(await cli(['audit', 'verify', '--witness-quorum', '1'])).toMatchObject({ exitCode: 2 });
  await expect(client.receipt(result.id, { witness: witnesses } as never)).rejects.toMatchObject({
    code: 'invalid_args',
  });
});
