// A notary that has lost its directory or its key, with and without a copy of the archive in a blob store.
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { readArchive } from '@execfleet/audit';
import { createKeys, verifyReceipt } from 'execfleet';
import { expect, test } from 'vitest';
import { entry } from '../../support/fixtures/archive.ts';
import { stop } from '../../support/fleet/cli.ts';
import { withoutNotary } from '../../support/fleet/without-notary.ts';
import { witnessProcess } from '../../support/fleet/witness.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { bearer, call } from '../../support/servers/servers.ts';

const verified = (pattern: RegExp) => ({ exitCode: 0, stdout: expect.stringMatching(pattern) });
const partsIn = (store: string) => readdirSync(store).filter((name) => name.endsWith('.jsonl.gz'));

/** Three jobs have been sealed, each by a run of its own, and Redis has kept only the last events. */
async function afterThreeJobs(...flags: string[]) {
  const fleet = await withoutNotary();
  const [home, ids, checkpoints, old] = [`${fleet.dir}/notary`, [], [], temporaryDirectory()];
  const start = (...more: string[]) => fleet.notary('--audit-tail', '0', ...flags, ...more);
  for (let count = 0; count < 3; count++) {
    const running = await start();
    ids.push(await fleet.oneJob());
    checkpoints.push(temporaryFile('checkpoint', await fleet.client.checkpoint()));
    await stop(running);
    if (count === 0) cpSync(home, old, { recursive: true });
  }
  const publicKey = temporaryFile('old.pub', readFileSync(`${home}/notary.pub`, 'utf8'));
  function lose(...kept: string[]) {
    for (const name of readdirSync(home)) if (!kept.includes(name)) rmSync(`${home}/${name}`, { recursive: true });
  }
  const verify = (...more: string[]) => fleet.cli(['audit', 'verify', ...more]);
  return { ...fleet, home, old, ids, checkpoints, publicKey, start, lose, verify };
}

test('a lost archive, or an old copy of it, is made whole from the store', async () => {
  const store = temporaryDirectory();
  const fleet = await afterThreeJobs('--archive-store', store);
  const { client, home, old, ids, checkpoints, start, lose, verify } = fleet;
  const exported = (await fleet.cli(['audit', 'export'])).stdout;
  expect(
    partsIn(store)
      .map((name) => gunzipSync(readFileSync(`${store}/${name}`)))
      .join(''),
  ).toBe(exported);
  expect((await client.status()).notary?.trimmed).toBeGreaterThan(3);

  for (const restore of [() => {}, () => cpSync(old, home, { recursive: true })]) {
    lose('notary.key', 'notary.pub');
    restore();
    const running = await start();
    await fleet.oneJob().then(client.checkpoint);
    expect(await verify('--earlier', checkpoints[0])).toMatchObject(verified(/^verified.*\nconsistent.*\nunsealed/));
    expect(verifyReceipt(await client.receipt(ids[0]), fleet.publicKey).events).toHaveLength(3);
    await stop(running);
  }
});

test('a copy that has been tampered with is refused, and a notary that has its archive mends it', async () => {
  const store = temporaryDirectory();
  const { lose, refusalOf, start, home } = await afterThreeJobs('--archive-store', store);
  const [whole, part] = [temporaryDirectory(), `${store}/${partsIn(store)[0]}`];
  const sound = readFileSync(part);
  cpSync(home, whole, { recursive: true });
  lose('notary.key', 'notary.pub');
  const refusal = (...more: string[]) => refusalOf('--archive-store', store, ...more);
  writeFileSync(part, 'not gzip');
  expect(await refusal()).toContain('has a damaged archive-1-0000000000000001');
  rmSync(part);
  expect(await refusal()).toContain('lacks archive-1-0000000000000001');
  writeFileSync(part, gzipSync(String(gunzipSync(sound)).replace('tester', 'forger')));
  expect(await refusal()).toContain('does not continue this archive as it was signed');

  const running = await start('--notary-dir', whole);
  await running.printed(/copy was damaged, and has been mended/);
  expect(readFileSync(part)).toEqual(sound);
  await expect
    .poll(async () => (await fetch(`${running.url}/metrics`)).text())
    .toMatch(/^execfleet_archive_copy_up\S* 1/m);
  await stop(running);
  // It may have signed more than this archive has.
  writeFileSync(`${store}/archive.json`, 'junk');
  expect(await refusal('--notary-dir', whole)).toContain('has a damaged archive.json');
});

test('after a restore, events that only the copy has are kept, and Redis is found to be behind', async () => {
  const store = temporaryDirectory();
  const { server, cli, client, old, checkpoints, start, verify } = await afterThreeJobs('--archive-store', store);
  await server.admin.flushall();
  const inOld = ['--notary-dir', old];
  await (await start(...inOld)).printed(/AUDIT BREAK: the stream has been rolled back/);
  await cli(['audit', 'accept-break', '--reason', 'restored', ...inOld]);
  await client.checkpoint();
  expect(await verify('--earlier', checkpoints[2], ...inOld)).toMatchObject(verified(/^verified: 10 events/));
});

test('a sound copy is used whatever Redis says, and a start that no event records is refused', async () => {
  const store = temporaryDirectory();
  const { server, home, checkpoints, lose, refusalOf, start, verify } = await afterThreeJobs('--archive-store', store);
  const [file, notary] = [`${store}/archive.json`, 'execfleet:{default}:notary'];
  const index = readFileSync(file, 'utf8');
  const [cut] = JSON.parse(await server.admin.hget(notary, 'starts'));
  lose('notary.key', 'notary.pub');
  writeFileSync(file, JSON.stringify({ ...JSON.parse(index), start: cut }));
  expect(await refusalOf('--archive-store', store)).toContain('any record of their removal');

  writeFileSync(file, index);
  const damages = [
    () => server.admin.multi().hset(notary, 'trimmed', 0).del('execfleet:{default}:audit').exec(),
    () => server.admin.multi().hset(notary, 'trimmed', 100).hdel(notary, 'checkpoint').exec(),
  ];
  for (const damage of damages) {
    lose('notary.key', 'notary.pub');
    await damage();
    await stop(await start());
    expect(readFileSync(checkpoints[2], 'utf8')).toBe(await readArchive(home).checkpoint());
    expect((await verify('--archive')).stdout).toMatch(
      /NOT VERIFIED\n {2}the notary has stopped signing: the stream[^\n]*\n$/,
    );
  }
});

test('a copy of many parts, with large events, is restored whole', async () => {
  const { dir, server, client, cli, notary } = await withoutNotary();
  const flags = ['--archive-store', temporaryDirectory(), '--audit-tail', '0'];
  const adds = server.admin.multi().hset('execfleet:{default}:state', 'auditSeq', 2500);
  for (let seq = 1; seq <= 2500; seq++)
    adds.xadd(
      'execfleet:{default}:audit',
      `${seq}-0`,
      'event',
      entry(seq, { text: 'é'.repeat(seq % 100 ? 9 : 2e5) }).json,
    );
  await adds.exec();
  const running = await notary(...flags);
  await client.checkpoint();
  await stop(running);
  await server.admin.flushall();
  const elsewhere = ['--notary-dir', temporaryDirectory()];
  await notary(...flags, ...elsewhere, '--notary-key', `${dir}/notary/notary.key`);
  const exportOf = async (...more: string[]) => (await cli(['audit', 'export', '--archive', ...more])).stdout;
  const [original, restored] = [await exportOf(), await exportOf(...elsewhere)];
  expect([restored === original, restored.split('\n').length]).toEqual([true, 2501]);
});

test('a copy that ends before what Redis has is named in the break, and is not written over', async () => {
  const store = temporaryDirectory();
  const { cli, client, notary, oneJob, lose, start } = await afterThreeJobs('--archive-store', store);
  const without = await notary('--audit-tail', '0');
  await oneJob().then(client.checkpoint);
  await stop(without);
  const [[part], kept] = [partsIn(store), readFileSync(`${store}/${partsIn(store)[0]}`)];
  lose('notary.key', 'notary.pub');
  const running = await start();
  await running.printed(/the first 11 events, of which 1 to 9 stay in the store's files archive-1-/);
  await cli(['audit', 'accept-break', '--reason', 'the disk failed']);
  await stop(running);
  expect([readFileSync(`${store}/${part}`), partsIn(store)]).toEqual([
    kept,
    [part, 'archive-12-0000000000000001.jsonl.gz'],
  ]);
});

test('a notary that has lost its archive goes on even if the stream in Redis is damaged too', async () => {
  const { server, cli, client, checkpoints, lose, start, verify } = await afterThreeJobs();
  lose('notary.key', 'notary.pub');
  await server.admin.xtrim('execfleet:{default}:audit', 'MAXLEN', 0);
  await (await start()).printed(/AUDIT BREAK.*the first 9 events/);
  await cli(['audit', 'accept-break', '--reason', 'everything failed']);
  await client.checkpoint();
  expect(await verify('--earlier', checkpoints[2])).toMatchObject(
    verified(/the first 9 events were lost.*\nconsistent/),
  );
});

test('without a copy the loss is a break, and once it is accepted the same log goes on', async () => {
  const fleet = await afterThreeJobs();
  const { client, cli, home, old, ids, checkpoints, start, lose, verify } = fleet;
  expect(await fleet.refusalOf('--notary-dir', old)).toMatch(
    /ends at event 3, but its key has signed 9.*an empty archive/,
  );
  lose('notary.key', 'notary.pub');
  await stop(await start());
  const { printed } = await start();
  await printed(/AUDIT BREAK: the notary's archive has been lost, and with it the first 8 events/);
  const meanwhile = await fleet.oneJob();
  expect(await verify()).toMatchObject({ exitCode: 1 });

  await cli(['audit', 'accept-break', '--reason', 'the disk failed']);
  const latest = temporaryFile('checkpoint', await client.checkpoint());
  const lost = verified(
    /^verified: 5 events.*\nremoved: the first 8 events were lost, as event 13 records\nconsistent/,
  );
  const exported = temporaryFile('log', (await cli(['audit', 'export'])).stdout);
  for (const source of [[], ['--archive'], [exported, '--checkpoint', latest]])
    expect(await verify(...source, '--earlier', checkpoints[2])).toMatchObject(lost);
  expect(await verify('--earlier', checkpoints[0])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('began after event 8'),
  });
  expect(verifyReceipt(await client.receipt(meanwhile), `${home}/notary.pub`).events).toHaveLength(3);
  await expect(client.receipt(ids[0])).rejects.toMatchObject({ code: 'not_found' });
  expect(await verify('--archive', '--notary-dir', old)).toMatchObject(verified(/^verified: 3 events/));
});

test('false hashes in Redis get nothing signed', async () => {
  const { server, lose, refusalOf } = await afterThreeJobs();
  lose('notary.key', 'notary.pub');
  const start = { through: 8, subtrees: [Buffer.alloc(32).toString('base64')] };
  await server.admin.hset('execfleet:{default}:notary', 'starts', JSON.stringify([start]));
  expect(await refusalOf()).toContain('ends at event 0, but its key has signed 9');
});

test('a new key continues the log, which records the change, and a witness can follow it', async () => {
  const fleet = await afterThreeJobs();
  const { client, cli, home, old, ids, checkpoints, publicKey, start, verify } = fleet;
  const { signingKey } = createKeys(temporaryDirectory(), 'other');
  expect(await fleet.refusalOf('--notary-key', signingKey)).toContain("was not signed with this notary's key");

  renameSync(`${home}/notary.pub`, `${home}/former.pub`);
  rmSync(`${home}/notary.key`);
  await stop(await start());
  expect(await fleet.refusalOf('--notary-dir', old)).toContain('sealed by another notary');
  const witness = await witnessProcess('witness.example/keys', (await cli(['audit', 'verifier-key'])).stdout);
  const witnessed = ['--witnesses', temporaryFile('witnesses', witness.line)];
  rmSync(`${home}/former.pub`);
  await start(...witnessed);
  expect(await verify(...witnessed)).toMatchObject(verified(/^verified: 10 events/));
  const [{ payload }] = await all(client.audit({ kind: 'audit.key_changed' }));
  expect([readFileSync(checkpoints[0], 'utf8'), await client.checkpoint()].map((note) => note.split('\n')[0])).toEqual([
    payload.from,
    payload.to,
  ]);
  const receipt = await client.receipt(ids[0]);
  expect(verifyReceipt(receipt, `${home}/notary.pub`).events).toHaveLength(3);
  expect(() => verifyReceipt(receipt, publicKey)).toThrow('is not signed');

  const both = temporaryFile('both.pub', readFileSync(publicKey, 'utf8') + readFileSync(`${home}/notary.pub`, 'utf8'));
  expect(await verify('--earlier', checkpoints[0])).toMatchObject({ exitCode: 1 });
  expect(await verify('--earlier', checkpoints[0], '--notary-public-key', both)).toMatchObject(
    verified(/from 3 events to 10/),
  );
});

test('a directory that is lost with its key comes back from the store, even if Redis is lost too', async () => {
  const store = temporaryDirectory();
  const fleet = await afterThreeJobs('--archive-store', store);
  const key = readFileSync(`${fleet.home}/notary.key`);
  fleet.lose();
  expect(await fleet.refusalOf('--archive-store', store)).toContain('--former-keys');
  // That start has made a key, which must not keep the real one out.
  writeFileSync(`${fleet.home}/notary.key`, key);
  expect(await fleet.refusalOf('--archive-store', temporaryDirectory())).toContain('is missing, and the archive lacks');
  await stop(await fleet.start());

  fleet.lose();
  await fleet.server.admin.flushall();
  await (await fleet.start('--former-keys', fleet.publicKey)).printed(/AUDIT BREAK/);
  await fleet.cli(['audit', 'accept-break', '--reason', 'everything failed']);
  await fleet.client.checkpoint();
  expect(await fleet.verify()).toMatchObject(verified(/^verified: 11 events/));
  expect((await fleet.cli(['audit', 'export'])).stdout).toContain('audit.key_changed');

  const { url } = await fleet.gateway();
  const headers = bearer(await fleet.tokenFor('auditor', { roles: ['auditor'] }));
  const verdict = async () => (await call(`${url}/v1/verification`, undefined, headers)).body;
  await expect.poll(verdict).toMatchObject({ state: 'verified', verified: 11 });
});

test('a start that has been forged in the copy deletes nothing', async () => {
  const store = temporaryDirectory();
  const { server, lose, start, verify } = await afterThreeJobs('--archive-store', store);
  const file = `${store}/archive.json`;
  const [, whole] = JSON.parse(await server.admin.hget('execfleet:{default}:notary', 'starts'));
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), start: whole }));
  const running = await start();
  await running.printed(/begins later than the archive/);
  await stop(running);
  lose('notary.key', 'notary.pub');
  await start();
  expect(await verify()).toMatchObject(verified(/^verified: 9 events/));
});

test.for(['the same', 'a new'])(
  'a notary that wakes up after one with %s key signs and copies nothing',
  async (key) => {
    const store = temporaryDirectory();
    const { client, home, oneJob, publicKey, start, verify } = await afterThreeJobs('--archive-store', store);
    const frozen = await start();
    await oneJob().then(client.checkpoint);
    frozen.subprocess.kill('SIGSTOP');
    const keyFlags = key === 'a new' ? ['--former-keys', publicKey] : ['--notary-key', `${home}/notary.key`];
    const other = await start('--notary-dir', temporaryDirectory(), ...keyFlags);
    await oneJob().then(client.checkpoint);
    await stop(other);
    const copied = readFileSync(`${store}/archive.json`, 'utf8');
    await oneJob();

    frozen.subprocess.kill('SIGCONT');
    await frozen.printed(/another notary has signed later events/);
    await stop(frozen);
    expect(readFileSync(`${store}/archive.json`, 'utf8')).toBe(copied);
    if (key === 'a new') return;
    await start();
    await client.checkpoint();
    expect(await verify()).toMatchObject(verified(/^verified: 18 events.*\nunsealed/));
  },
);
