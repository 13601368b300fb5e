import { createHash, randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { e2b, e2bFleet, SDKS } from '../../support/fleet/e2b.ts';

const md5 = (bytes: Uint8Array) => createHash('md5').update(bytes).digest('hex');

describe.each(SDKS)('e2b %s', (_, { Sandbox, FileNotFoundError, InvalidArgumentError }) => {
  test('files are written and read as text, bytes, blobs and streams, one or many at once', async () => {
    await e2bFleet();
    const { files, commands } = await Sandbox.create();
    const odd = 'deep/er/a "b" é%20\n$(c).txt';
    expect(await files.write(odd, 'héllo')).toMatchObject({ path: `/home/user/${odd}`, type: 'file' });
    expect([await files.read(odd), await files.read(`~/${odd}`, { gzip: true })]).toEqual(['héllo', 'héllo']);
    await files.write('empty', '');
    expect(await files.read('/home/user/empty')).toBe('');

    const bytes = randomBytes(300_000);
    const forms = [
      () => files.write('/tmp/b', new Uint8Array(bytes).buffer),
      () => files.write('/tmp/b', new Blob([bytes]), { useOctetStream: true }),
      () => files.write('/tmp/b', new Blob([bytes]).stream()),
      () => files.write('/tmp/b', new Blob([bytes]), { gzip: true }),
    ];
    for (const write of forms) {
      await write();
      expect((await commands.run('md5sum /tmp/b; echo old > /tmp/b')).stdout).toContain(md5(bytes));
    }
    await forms[0]?.();
    expect(md5(await files.read('/tmp/b', { format: 'bytes' }))).toBe(md5(bytes));
    expect((await files.read('/tmp/b', { format: 'blob' })).size).toBe(bytes.length);
    expect((await new Response(await files.read('/tmp/b', { format: 'stream' })).blob()).size).toBe(bytes.length);

    const many = Array.from({ length: 300 }, (_, at) => ({ path: `many/é ${at}`, data: `${at}\n` }));
    expect((await files.write(many)).map(({ name }) => name)).toEqual(many.map((_, at) => `é ${at}`));
    expect((await commands.run("cat many/* | wc -l; cat 'many/é 299'")).stdout).toBe('300\n299\n');

    await files.write(['say "hi"', 'two\nlines'].map((path) => ({ path, data: path })));
    expect([await files.read('say "hi"'), await files.read('two\nlines')]).toEqual(['say "hi"', 'two\nlines']);
    await expect(files.read('missing')).rejects.toThrow(FileNotFoundError);
    await expect(files.read('many')).rejects.toThrow(InvalidArgumentError);
    await expect(files.write('many', 'x')).rejects.toThrow(InvalidArgumentError);
    await expect(files.write('/usr/x', 'x')).rejects.toThrow(/read-only/);
  });

  test('paths are listed, described, made, renamed and removed', async () => {
    await e2bFleet();
    const { files, commands } = await Sandbox.create();
    expect([await files.makeDir('a/b'), await files.makeDir('a/b')]).toEqual([true, false]);
    await commands.run('printf abc > a/b/f; chmod 640 a/b/f; touch -d @1000000000 a/b/f; ln -s b/f a/link');
    await expect(files.makeDir('a/b/f')).rejects.toThrow(InvalidArgumentError);
    expect(await files.getInfo('a/b/f')).toEqual({
      ...{ name: 'f', path: '/home/user/a/b/f', type: 'file', size: 3, mode: 0o640, permissions: '-rw-r-----' },
      ...{ owner: 'user', group: 'user', modifiedTime: new Date(1e12) },
    });
    const listed = async (path: string, depth?: number) =>
      (await files.list(path, { depth })).map(({ path, type }) => `${type} ${path}`);
    expect(await listed('a')).toEqual(['dir /home/user/a/b', 'file /home/user/a/link']);
    expect(await listed('/home/user', 3)).toContain('file /home/user/a/b/f');
    expect(await listed('/')).toContain('dir /usr');
    expect((await files.getInfo('a/link')).symlinkTarget).toBe('/home/user/a/b/f');
    expect(await Promise.all(['a', 'no', 'a/b/f/x'].map((path) => files.exists(path)))).toEqual([true, false, false]);

    expect(await files.rename('a/b', '/tmp/new/c')).toMatchObject({ path: '/tmp/new/c', type: 'dir' });
    expect(await files.read('/tmp/new/c/f')).toBe('abc');
    await commands.run('ln -s /tmp/new a/out');
    await files.remove('a');
    await files.remove('a');
    expect([await listed('.'), await files.exists('/tmp/new/c/f')]).toEqual([[], true]);

    for (const call of [() => files.list('no'), () => files.getInfo('no'), () => files.rename('no', 'yes')])
      await expect(call()).rejects.toThrow(FileNotFoundError);
    await expect(files.list('/tmp/new/c/f')).rejects.toThrow(InvalidArgumentError);
  });

  test('a directory is watched, with all below it if asked, until the watch is stopped', async () => {
    const fleet = await e2bFleet();
    const { files, commands } = await Sandbox.create();
    await files.makeDir('w/old');
    const [flat, deep] = [[] as string[], [] as string[]];
    const watches = [
      await files.watchDir('w', ({ type, name }) => void flat.push(`${type} ${name}`)),
      await files.watchDir('w', ({ type, name }) => void deep.push(`${type} ${name}`), { recursive: true }),
    ];
    await commands.run('cd w; : > old/in; echo x > f; chmod +x f; mv f g; rm g');
    const top = ['create f', 'write f', 'chmod f', 'rename f', 'create g', 'remove g'];
    await expect.poll(() => flat).toEqual(top);
    await expect.poll(() => deep).toEqual(['create old/in', ...top]);
    await commands.run('mkdir -p w/new/er; touch w/new/er/file');
    await expect.poll(() => deep).toContain('create new/er/file');

    for (const watch of watches) await watch.stop();
    await expect.poll(async () => (await fleet.sessions())[0]?.jobs).toEqual([]);
    await expect(files.watchDir('no', () => {})).rejects.toThrow(FileNotFoundError);
    await expect(files.watchDir('w/old/in', () => {})).rejects.toThrow(InvalidArgumentError);
  });
});

test('a file that is larger than a job can hold goes in and comes out', async () => {
  await e2bFleet();
  const { files, commands } = await e2b.Sandbox.create();
  const bytes = randomBytes(9 * 2 ** 20 + 1);
  await files.write([
    { path: 'before', data: 'a' },
    { path: "it's big", data: new Blob([bytes]) },
    { path: 'after', data: 'b' },
  ]);
  const { stdout } = await commands.run('cat before after; md5sum it*; truncate -s 65M sparse');
  expect(stdout).toContain(`ab${md5(bytes)}`);
  expect((await files.read('sparse', { format: 'bytes' })).length).toBe(65 * 2 ** 20);
});

test('large uploads that stay open hold up no small one, and fail if their file is changed meanwhile', async () => {
  await e2bFleet();
  const { files } = await e2b.Sandbox.create();
  const streams = Array.from({ length: 8 }, () => new TransformStream());
  const uploads = streams.map(({ readable }, at) => files.write(`open/${at}`, readable));
  const writers = streams.map(({ writable }) => writable.getWriter());
  await Promise.all(writers.map((writer) => writer.write(new Uint8Array(2_400_000))));
  await expect.poll(async () => (await files.list('open')).filter(({ size }) => size >= 2 ** 21)).toHaveLength(8);
  await files.write('small', 'x');
  await Promise.all([files.remove('open/0'), files.write('open/1', 'other')]);
  const settled = Promise.allSettled(uploads);
  await Promise.all(writers.map((writer) => writer.close()));
  expect((await settled).map(({ status }) => status)).toEqual(['rejected', 'rejected', ...Array(6).fill('fulfilled')]);
  expect((await files.list('open')).map(({ size }) => size)).toEqual([5, ...Array(6).fill(2_400_000)]);
});

test.each([
  ['the same name', 'f'],
  ['a symbolic link', 'soft'],
  ['a hard link', 'hard'],
])('a large write fails once another has begun through %s, and the file is the later one', async (_, other) => {
  await e2bFleet();
  const { files, commands } = await e2b.Sandbox.create();
  await commands.run(': > f; chmod 750 f; ln -s f soft; ln f hard');
  async function begin(path: string, letter: string) {
    const { readable, writable } = new TransformStream();
    const written = files.write(path, readable).catch((error: Error) => error.message);
    const writer = writable.getWriter();
    await writer.write(Buffer.alloc(2 ** 21, letter));
    await expect.poll(async () => (await files.read('f')) === letter.repeat(2 ** 21)).toBe(true);
    return () => Promise.all([writer.write(Buffer.from(letter)), writer.close()]).then(() => written);
  }
  const [endFirst, endSecond] = [await begin('f', 'a'), await begin(other, 'b')];
  expect(await endFirst()).toMatch(/another writer has changed it/);
  expect(await endSecond()).toMatchObject({ name: other });
  const { stdout } = await commands.run('tr -s ab < f; stat -c " %s %a %h" f; ls -A');
  expect(stdout).toBe(`b ${2 ** 21 + 1} 750 2\nf\nhard\nsoft\n`);
});

test('a large write fails if a file of the size that it has reached is moved into its place', async () => {
  await e2bFleet();
  const { files } = await e2b.Sandbox.create();
  await files.write('other', 'b'.repeat(2 ** 21));
  const { readable, writable } = new TransformStream();
  const written = files.write('f', readable).catch((error: Error) => error.message);
  const writer = writable.getWriter();
  await writer.write(Buffer.alloc(2 ** 21, 'a'));
  await expect.poll(async () => (await files.getInfo('f')).size).toBe(2 ** 21);
  await files.rename('other', 'f');
  await Promise.all([writer.write(Buffer.from('a')), writer.close()]);
  expect(await written).toMatch(/another writer has changed it/);
});

test.each([1_900_000, 4_500_000])('writes of about %i bytes at once leave one that succeeded', async (bytes) => {
  await e2bFleet();
  const { files } = await e2b.Sandbox.create();
  const texts = [...'abcdef'].map((letter, at) => letter.repeat(bytes - at * 100_000));
  for (let round = 0; round < 5; round++) {
    const ends = await Promise.allSettled(texts.map((text) => files.write('f', text)));
    const written = texts.filter((_, at) => ends[at]?.status === 'fulfilled');
    expect(written.includes(await files.read('f'))).toBe(true);
    if (bytes < 2 ** 21) expect(written.length).toBe(texts.length);
  }
});

test('a full disk is NotEnoughSpaceError', async () => {
  const policy = { commands: [{ name: '*', capabilities: [] }], workspaces: { quota: '6m' } };
  await e2bFleet({ policy });
  const { files } = await e2b.Sandbox.create();
  await files.write('one', 'x'.repeat(3_500_000));
  await expect(files.write('two', 'x'.repeat(3_500_000))).rejects.toThrow(e2b.NotEnoughSpaceError);
  await expect(files.write('/tmp/three', 'x'.repeat(3_500_000))).rejects.toThrow(e2b.NotEnoughSpaceError);
  expect(await files.read('one')).toHaveLength(3_500_000);
});

test('a command that overfills the disk ends the sandbox and says so, and one that pauses can be cleared', async () => {
  await e2bFleet({ policy: { commands: [{ name: '*', capabilities: [] }], workspaces: { quota: '6m' } } });
  const sandbox = await e2b.Sandbox.create({ lifecycle: { onTimeout: 'pause' } });
  await expect(sandbox.commands.run('head -c 20M /dev/zero > big; sleep 600')).rejects.toThrow(/workspaces.quota/);
  await expect(sandbox.files.read('big')).rejects.toThrow(/connect to it first/);
  await sandbox.connect();
  await sandbox.files.remove('big');
  expect((await sandbox.commands.run('echo room > small; cat small')).stdout).toBe('room\n');
});
