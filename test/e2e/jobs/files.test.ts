import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { MIB, sha256 } from '@execfleet/protocol';
import { saveFiles, verifyReceipt, verifyResult } from 'execfleet';
import { describe, expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOver, localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';
import { beacon } from '../../support/servers/beacon.ts';
import { bearer, call } from '../../support/servers/servers.ts';

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('50 MiB go in and out unchanged, while another job keeps a short lease', async () => {
    const { fleet, client, host } = await fleetOver(way, { concurrency: 0 });
    await commandLine(fleet.dir).worker('--lease', '3s');
    const neighbour = beacon(host.path);
    const waiting = await client.submit({ shell: neighbour.wait });
    await neighbour.started;

    const data = randomBytes(50 * MIB);
    const result = await client.run({ argv: ['mv', 'in', 'out'], files: { in: data }, collect: ['out'] });
    expect(Buffer.from(result.files.out.base64, 'base64').equals(data)).toBe(true);
    expect([result.files.out.sha256, result.provenance.sha256.files]).toEqual([sha256(data), { in: sha256(data) }]);
    neighbour.release();
    expect(await waiting.result()).toMatchObject({ ok: true, attempt: 1 });
    expect(await fleet.redis.keys('*:input:*')).toEqual([]);
  });

  test("collected files are in every way of reading a result, and under its signature and the log's digest", async () => {
    const { fleet, client } = await fleetOver(way);
    const result = await client.run({
      shell: 'cat > a; echo b > b',
      stdin: 'in',
      collect: ['*'],
      output: { encoding: 'base64' },
    });
    expect(result).toMatchObject({
      encoding: 'base64',
      files: { a: { base64: 'aW4=' } },
      provenance: { sha256: { stdin: sha256('in') } },
    });
    expect([(await client.inspect(result.id)).result, ...(await all(client.results()))]).toEqual([result, result]);

    const receipt = await client.receipt(result.id);
    const checks = [
      (given) => verifyResult(given, `${fleet.dir}/workers`),
      (given) => verifyReceipt(receipt, `${fleet.dir}/notary/notary.pub`, given),
    ];
    for (const check of checks) {
      check(result);
      const forged = { ...result, files: { ...result.files, a: { ...result.files.a, base64: 'b24=' } } };
      expect(() => check(forged)).toThrow(expect.objectContaining({ code: 'not_verified' }));
    }
  });
});

test('files and collect need their capabilities and grants, and must fit the scratch space', async () => {
  const fleet = await localFleet();
  const refusal = async (job: object, request: object) =>
    fleet.run({ argv: ['true'], ...job }, { token: await fleet.issueToken({ subject: 's', ...request }) }).then(
      ({ error }) => error,
      (error) => error.toJSON(),
    );
  const writer = { capabilities: ['FilesystemWrite', 'FilesystemDelete'] };
  const fs = [
    { prefix: '/usr', mode: 'r' },
    { prefix: '/lib', mode: 'r' },
    { prefix: '/lib64', mode: 'r' },
    { prefix: '/workspace/in', mode: 'rw' },
  ];
  expect(await refusal({ stdin: 'a' }, {})).toBeNull();
  expect(await refusal({ files: { a: '' } }, {})).toMatchObject({ capability: 'FilesystemWrite' });
  expect(await refusal({ collect: ['a'] }, writer)).toMatchObject({ capability: 'FilesystemRead' });
  expect(await refusal({ files: { 'in/a': '' } }, { ...writer, fs })).toBeNull();
  expect(await refusal({ files: { a: '' } }, { ...writer, fs })).toMatchObject({ code: 'fs_denied' });
  expect((await refusal({ files: { a: 'x'.repeat(9000) }, limits: { scratchBytes: 8192 } }, writer)).message).toMatch(
    /scratchBytes is 8 KiB/,
  );
});

test('the gateway names the limit to a client that sends too much', async () => {
  const { url, token } = await localFleet({ gateway: {} });
  const { status, body } = await call(
    `${url}/v1/run`,
    { argv: ['cat'], stdin: 'x'.repeat(64 * MIB + 1) },
    bearer(token),
  );
  expect([status, body.error.message]).toEqual([413, expect.stringContaining('64 MiB')]);
});

test('saving files follows no local link, and no path that leads out', async () => {
  const [directory, elsewhere] = [temporaryDirectory(), temporaryDirectory()];
  symlinkSync(elsewhere, `${directory}/dir`);
  symlinkSync(`${elsewhere}/a`, `${directory}/link`);
  for (const path of ['dir/a', 'link', '../a', `${elsewhere}/a`]) {
    await expect(
      saveFiles({ files: { [path]: { base64: '', bytes: 0, sha256: '' } } }, directory),
      path,
    ).rejects.toThrow(/not followed|must stay inside/);
  }
  expect(readdirSync(elsewhere)).toEqual([]);
});

test('a file is saved however deep it lies, and one that was private stays so', async () => {
  const [directory, deep] = [temporaryDirectory(), `${'a/'.repeat(70)}f`];
  writeFileSync(`${directory}/key`, '', { mode: 0o600 });
  const file = { base64: 'YQ==', bytes: 1, sha256: '' };
  expect(await saveFiles({ files: { [deep]: file, key: file } }, directory)).toMatchObject({ files: 2 });
  expect([readFileSync(`${directory}/${deep}`, 'utf8'), statSync(`${directory}/key`).mode & 0o777]).toEqual([
    'a',
    0o600,
  ]);
});

describe('run', () => {
  test('fails if it could not pass all the output on', async () => {
    const { cli } = commandLine((await localFleet()).dir);
    const ended = await cli(['run', '--', 'head', '-c', '300000000', '/dev/zero'], { stdout: 'ignore' });
    expect(ended).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('bytes of stdout are missing') });
  });

  test('passes bytes through, takes files in, and saves those that it collects', async () => {
    const { cli } = commandLine((await localFleet()).dir);
    const [cwd, input] = [temporaryDirectory(), randomBytes(1_000_000)];
    mkdirSync(`${cwd}/src/empty`, { recursive: true });
    writeFileSync(`${cwd}/src/tool`, '#!/bin/sh\ncat; mkdir out; cp src/tool renamed out; test -d src/empty', {
      mode: 0o755,
    });
    symlinkSync('/etc/passwd', `${cwd}/src/link`);
    const args = [
      'run',
      '--file',
      'src',
      '--file',
      'renamed=src/tool',
      '--collect',
      'out/*',
      '--',
      '/workspace/src/tool',
    ];
    const { exitCode, stdout, stderr } = await cli(args, { cwd, input, encoding: 'buffer' });
    expect([exitCode, input.equals(stdout), Buffer.from(stderr).toString()]).toEqual([
      0,
      true,
      'execfleet: left out "src/link": it is a link\n',
    ]);
    expect(readFileSync(`${cwd}/out/renamed`)).toEqual(readFileSync(`${cwd}/src/tool`));
    expect(statSync(`${cwd}/out/tool`).mode & 0o100).toBe(0o100);
  });

  test('does not wait on a socket that says nothing, and fails if it then speaks', async () => {
    const { fleet, host } = await fleetOver('Redis');
    const { cli } = commandLine(fleet.dir);
    const job = beacon(host.path);
    const running = cli(['run', '--shell', '--', job.wait], { input: undefined });
    await job.started;
    running.stdin?.write('late');
    expect(await running).toMatchObject({ exitCode: 125, stderr: expect.stringContaining('--stdin waits for it') });
  });
});
