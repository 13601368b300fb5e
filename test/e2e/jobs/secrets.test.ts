import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { loadSecrets, parsePolicy } from '@execfleet/policy';
import { expect, test, vi } from 'vitest';
import { sharedHost } from '../../support/fleet/cli.ts';
import { HOST_CAPABILITIES, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory, temporaryFile } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';

test('a job gets the secrets that its token names, and no value ever reaches Redis', async () => {
  const [host, dir] = [sharedHost(), temporaryDirectory()];
  writeFileSync(`${host.path}/npm`, 'canary-file\n', { mode: 0o644 });
  vi.stubEnv('FOR_JOBS', 'canary-variable');
  const secrets = { npm: { file: `${host.path}/npm` }, git: { env: 'FOR_JOBS' } };
  const fleet = await localFleet({ dir, policy: { ...host.policy, secrets } });
  const tokenFor = (secrets?: string[]) =>
    fleet.issueToken({ subject: 's', capabilities: HOST_CAPABILITIES, fs: host.grants, secrets });
  const [token, workspace] = [await tokenFor(['npm', 'absent']), fleet.workspace('w')];

  const shell =
    'expr length "$KEY"; printf %.6s "$KEY"; sleep 0.05; echo "$KEY" | cut -c7-; echo "$KEY" | tee saved >&2';
  const handle = await workspace.submit({ shell, secrets: { KEY: 'npm' }, collect: ['saved'] }, { token, live: true });
  const stars = '***********\n';
  expect(await handle.result()).toMatchObject({
    stdout: `11\n${stars}`,
    stderr: stars,
    files: { saved: { masked: true } },
    provenance: { secrets: ['npm'] },
  });
  expect((await all(handle)).flatMap(({ stream, text }) => (stream === 'stdout' ? text : [])).join('')).toBe(
    `11\n${stars}`,
  );

  const without = await tokenFor();
  await expect(workspace.read('saved', { token: without })).rejects.toThrow('holds a secret');
  expect(String(await workspace.read('saved', { token: without, allowMasked: true }))).toBe(stars);
  const local = dirname(temporaryFile('saved', 'my own'));
  expect(await workspace.download('.', local, { token })).toMatchObject({ files: 0, masked: ['saved'] });
  expect(readFileSync(`${local}/saved`, 'utf8')).toBe('my own');
  expect(
    (await workspace.run({ shell: `cat saved ${host.path}/npm; env | grep -c canary` }, { token: without })).stdout,
  ).toBe(`${stars}0\n`);
  for (const [name, as] of [
    ['npm', without],
    ['git', token],
  ]) {
    await expect(fleet.run({ argv: ['env'], secrets: { KEY: name } }, { token: as })).rejects.toThrow(
      'does not grant that secret',
    );
  }
  expect((await fleet.run({ argv: ['env'], secrets: { KEY: 'absent' } }, { token })).error?.message).toMatch(
    "the policy's secrets have none",
  );
  expect((await fleet.run({ shell: 'test "$KEY" = "$(echo can)ary-variable"', secrets: { KEY: 'git' } })).ok).toBe(
    true,
  );

  await fleet.close();
  const written = readdirSync(`${dir}/redis/appendonlydir`)
    .map((name) => readFileSync(`${dir}/redis/appendonlydir/${name}`, 'latin1'))
    .join();
  expect([written.includes(stars), /canary-|Y2FuYXJ5/.test(written)]).toEqual([true, false]);
});

test('a secret reads the same however its file was saved, and one that is missing or unusable is refused by name', () => {
  const load = (source: object, env = {}) => loadSecrets(parsePolicy({ secrets: { s: source } }), env).get('s');
  for (const saved of ['value', 'value\n', '\ufeffvalue\r\n', Buffer.from('\ufeffvalue\r\n', 'utf16le')]) {
    expect(load({ file: temporaryFile('s', saved) })).toBe('value');
  }
  expect(() => load({ file: '/absent' })).toThrow(/"s" at \/absent: there is no such file/);
  expect(() => load({ env: 'V' })).toThrow('variable V, which is not set');
  expect(() => load({ env: 'V' }, { V: 'abc' })).toThrow('4 to 16384 bytes');
  expect(() => load({})).toThrow('either file or env');
});

test('a secret that goes in a header must fit there', () => {
  const policy = parsePolicy({ secrets: { s: { env: 'S', inject: { host: 'a.test', header: 'X-Key' } } } });
  for (const S of ['two\nlines', 'caf\u00e9s', 'spaced '])
    expect(() => loadSecrets(policy, { S })).toThrow('goes in a header');
  expect(loadSecrets(policy, { S: 'a b c' }).get('s')).toBe('a b c');
});
