import { randomBytes } from 'node:crypto';
import { chmodSync, readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { sha256 } from '@execfleet/protocol';
import { DEFAULT_GRANTS, saveFiles } from 'execfleet';
import { describe, expect, test } from 'vitest';
import { describeTree, writeTree } from '../../support/fixtures/trees.ts';
import { fleetOver, HOST_CAPABILITIES } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { all } from '../../support/redis/redis.ts';

describe.each(['Redis', 'HTTP'] as const)('over %s', (way) => {
  test('blobs and trees go into a job and come out of it, and the record has their digests', async () => {
    const { fleet, client } = await fleetOver(way);
    const program = '#!/bin/sh\ncat - data/link small | tee out; wc -c < large; seq 100000 >&2';
    const source = writeTree(temporaryDirectory(), {
      run: program,
      file: 'tree\n',
      link: { link: 'file' },
      'empty/': '',
    });
    chmodSync(`${source}/run`, 0o755);
    const data = await client.blobs.putTree(source);
    const [stdin, small] = [
      await client.blobs.put(Readable.from(['st', 'din\n'])),
      await client.blobs.put(Buffer.from('blob\n')),
    ];
    const large = await client.blobs.put(randomBytes(9_000_000));
    const job = { argv: ['/workspace/data/run'], stdin, files: { data, small, large }, limits: { outputBytes: 100 } };

    for (const workspace of [undefined, 'w']) {
      const result = await client.run({
        ...job,
        workspace,
        collect: ['out'],
        collectTo: 'blobs',
        output: { blobs: true },
      });
      const expected = 'stdin\ntree\nblob\n';
      expect(result).toMatchObject({ ok: true, stdout: `${expected}9000000\n`, stderrTruncated: true });
      expect(result.provenance.sha256).toMatchObject({
        program: sha256(program),
        stdin: sha256('stdin\n'),
        files: { data: data.tree.slice(7), small: sha256('blob\n') },
      });
      expect(result.files.out).toMatchObject({ blob: `sha256:${sha256(expected)}` });
      expect(result.files.out).not.toHaveProperty('base64');
      expect(await client.blobs.get(result.stderrBlob ?? '')).toHaveLength(result.stderrBytes);
      expect((await client.run({ argv: ['cat', 'out'], files: result.files })).stdout).toBe(expected);
      const local = temporaryDirectory();
      await saveFiles(result, local, '.', client.blobs);
      expect(readFileSync(`${local}/out`, 'utf8')).toBe(expected);
      expect((await fleet.eventsOf(result.id))[1].payload.args).toMatchObject({
        references: { stdin: stdin.blob, count: 3 },
      });
    }

    const copy = temporaryDirectory();
    await client.blobs.getTree(data, copy);
    expect(describeTree(copy)).toEqual(describeTree(source));
    const overlaid = { argv: ['cat', 'link', 'run'], files: { '.': data, link: 'own ', run: 'files' } };
    for (const workspace of [undefined, 'other'])
      expect((await client.run({ ...overlaid, workspace })).stdout).toBe('own files');
  });

  test("blobs are their subject's alone, and take the file capabilities", async () => {
    const { fleet, client, clientFor } = await fleetOver(way);
    const mine = await client.blobs.put(Buffer.from('mine'));
    const stranger = await clientFor(await fleet.issueToken({ subject: 'other', capabilities: HOST_CAPABILITIES }));
    const missing = { code: 'not_found', message: expect.stringContaining(mine.blob) };
    await expect(stranger.blobs.get(mine)).rejects.toMatchObject(missing);
    await expect(stranger.blobs.delete(mine)).rejects.toMatchObject(missing);
    const job = { argv: ['cat', 'a'], files: { a: mine } };
    await expect(stranger.run(job)).rejects.toMatchObject({ ...missing, details: { field: 'files["a"]' } });
    expect(await all(stranger.runMany([job]))).toMatchObject([{ outcome: 'denied', error: missing }]);
    await expect(client.run({ argv: ['ls'], files: { a: { tree: mine.blob } } })).rejects.toThrow('there is no tree');

    const token = await fleet.issueToken({ subject: 'dev', capabilities: ['ShellExecute'] });
    const lacks = (capability: string) => ({ code: 'permission_denied', details: { capability } });
    await expect(client.blobs.get(mine, { token })).rejects.toMatchObject(lacks('FilesystemRead'));
    await expect(client.run({ argv: ['cat'], stdin: mine }, { token })).rejects.toMatchObject(lacks('FilesystemRead'));
    await expect(client.blobs.put(Buffer.from('a'), { token })).rejects.toMatchObject(lacks('FilesystemWrite'));
    await expect(client.blobs.delete(mine, { token })).rejects.toMatchObject(lacks('FilesystemDelete'));

    expect(await client.blobs.delete(mine)).toEqual({ inUse: false });
    await expect(client.blobs.get(mine)).rejects.toMatchObject(missing);
    expect(await all(fleet.audit({ kind: 'blob' }))).toMatchObject([
      { kind: 'blob.deleted', payload: { ...mine, subject: 'dev' } },
    ]);
  });

  test('large inline inputs and outputs do not pass through Redis', async () => {
    const { fleet, client } = await fleetOver(way);
    const received = async () => Number(/total_net_input_bytes:(\d+)/.exec(await fleet.redis.info('stats'))?.[1]);
    const [a, stdin] = [randomBytes(3_000_000), randomBytes(500_000)];
    await client.run({ argv: ['true'], files: { a } });
    const before = await received();
    const result = await client.run({
      shell: 'cat - a b c > out',
      stdin,
      files: { a, b: 'small', c: a },
      collect: ['out', 'b'],
    });
    expect(
      Buffer.from(result.files.out.base64, 'base64').equals(Buffer.concat([stdin, a, Buffer.from('small'), a])),
    ).toBe(true);
    expect(result.files.b).toEqual({
      base64: btoa('small'),
      bytes: 5,
      sha256: sha256('small'),
      modifiedAt: expect.any(String),
    });
    expect((await received()) - before).toBeLessThan(300_000);
  });

  test('a workspace goes in and out with its links, and can be rolled back and forked', async () => {
    const { fleet, client } = await fleetOver(way);
    const source = writeTree(temporaryDirectory(), {
      'src/a': 'one',
      link: { link: 'src' },
      out: { link: '/etc' },
      'closed/b': 'b',
      big: randomBytes(500_000),
    });
    chmodSync(`${source}/closed`, 0o555);
    const workspace = client.workspace('w');
    await workspace.upload(source);
    expect(await workspace.upload(source)).toEqual({ files: 3, bytes: 500_004, skipped: {}, masked: [] });
    const first = await workspace.snapshot();

    await workspace.write('link/a', 'two');
    const second = await workspace.run({ operation: { kind: 'snapshot' } });
    expect(second.stored?.storedBytes).toBeLessThan(5000);
    await client.workspace('fork').restore(second.stored?.tree ?? '');
    await workspace.restore((await client.snapshots())[0]);
    expect(String(await client.workspace('fork').read('link/a'))).toBe('two');
    const copy = temporaryDirectory();
    await workspace.download('.', copy);
    expect(describeTree(copy)).toEqual(describeTree(source));

    const token = await fleet.issueToken({ subject: 'dev', capabilities: ['FilesystemRead', 'FilesystemWrite'] });
    await expect(workspace.restore(first, { token })).rejects.toThrow('FilesystemDelete');
    expect((await client.snapshots()).map(({ id }) => id)).toEqual([first, second.stored?.tree]);
    expect(await client.blobs.delete(first)).toEqual({ inUse: true });
    const events = await all(fleet.audit({ kind: ['snapshot', 'workspace'] }));
    expect(events.map(({ kind, payload }) => `${kind} ${payload.workspace ?? payload.blob}`)).toEqual([
      ...['snapshot.taken w', 'snapshot.taken w', 'workspace.restored fork', 'workspace.restored w'],
      `snapshot.deleted ${first}`,
    ]);
    await expect(client.workspace('typo').snapshot()).rejects.toMatchObject({ code: 'not_found' });
  });
});

test('a tree is copied into scratch space where no overlay can take its place, if it fits', async () => {
  const { fleet, client } = await fleetOver('Redis');
  const fs = [
    ...DEFAULT_GRANTS.filter(({ prefix }) => prefix !== '/workspace'),
    { prefix: '/workspace/in', mode: 'rw' as const },
  ];
  const token = await fleet.issueToken({ subject: 'dev', capabilities: HOST_CAPABILITIES, fs });
  const source = writeTree(temporaryDirectory(), { 'd/a': 'one', link: { link: 'd/a' }, big: randomBytes(2_000_000) });
  const job = {
    shell: 'cat in/link; stat -f -c " %T" in; rm -r in/d; ls in',
    files: { in: await client.blobs.putTree(source) },
  };
  expect(await client.run(job, { token })).toMatchObject({ ok: true, stdout: 'one tmpfs\nbig\nlink\n' });
  const { error } = await client.run({ ...job, limits: { scratchBytes: '1m' } }, { token });
  expect(error).toMatchObject({ code: 'too_large', message: expect.stringContaining('limits.scratchBytes') });
});
