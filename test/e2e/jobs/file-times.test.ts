import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { type Job, saveFiles, verifyResult } from 'execfleet';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { fleetOver } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

const microsecondsOf = (path: string) => statSync(path, { bigint: true }).mtimeNs / 1000n;

test('make rebuilds a program whose source was edited, and only then', async () => {
  const { fleet, client } = await fleetOver('Redis');
  const { cli } = commandLine(fleet.dir);
  const cwd = temporaryDirectory();
  const edit = (status: number) => writeFileSync(`${cwd}/main.c`, `int main(void) { return ${status}; }`);
  writeFileSync(`${cwd}/Makefile`, 'prog: main.c\n\tcc -o prog main.c\n');
  edit(1);
  execFileSync('make', { cwd });
  const shell = 'make; ./prog; echo $?';
  const [fresh, rebuilt] = ["make: 'prog' is up to date.\n", 'cc -o prog main.c\n'];
  const workspace = client.workspace('w');
  const uploadAndMake = () => workspace.upload(cwd).then(async () => (await workspace.run({ shell })).stdout);
  expect(await uploadAndMake()).toBe(`${fresh}1\n`);

  edit(2);
  expect(await uploadAndMake()).toBe(`${rebuilt}2\n`);
  expect(await uploadAndMake()).toBe(`${rebuilt}2\n`);
  const ran = await cli(['run', '--file', '.', '--collect', 'prog', '--shell', '--', shell], { cwd });
  expect(ran.stdout.trim()).toBe(`${rebuilt}2`);
  expect(String(execFileSync('make', { cwd, env: { PATH: process.env.PATH } }))).toBe(fresh);
  expect(await uploadAndMake()).toBe(`${fresh}2\n`);
});

test('make sees a source that was added before the last build, when the tree is sent again', async () => {
  const { client } = await fleetOver('Redis');
  const [cwd, workspace] = [temporaryDirectory(), client.workspace('w')];
  const make = async () => (await workspace.run({ shell: 'make -s; cat prog' })).stdout;
  writeFileSync(`${cwd}/Makefile`, 'prog: $(sort $(wildcard *.txt))\n\tcat $^ > prog\n');
  writeFileSync(`${cwd}/a.txt`, '1');
  await workspace.upload(cwd);
  writeFileSync(`${cwd}/b.txt`, '2');
  expect(await make()).toBe('1');
  await workspace.upload(cwd);
  expect(await make()).toBe('12');
});

test.each(['Redis', 'HTTP'] as const)('over %s, files keep their times and modes from job to job', async (way) => {
  const { fleet, client } = await fleetOver(way);
  const shell = 'printf "#!/bin/sh\\ncat" > tool; chmod +x tool; echo hi > in; touch -d @1000000000.123456 tool in';
  const first = await client.run({ shell, collect: ['*'] });
  verifyResult(first, `${fleet.dir}/workers`);
  const next: Job = { shell: './tool; stat -c "%a %.9Y" *', files: first.files, stdin: first.files.in };
  expect((await client.run(next)).stdout).toBe('hi\n644 1000000000.123456000\n755 1000000000.123456000\n');

  const [saved, downloaded, workspace] = [temporaryDirectory(), temporaryDirectory(), client.workspace('w')];
  await saveFiles(first, saved);
  await workspace.upload(saved);
  await workspace.write('copy', first.files.tool);
  await workspace.write('plain', first.files.tool, { executable: false });
  await workspace.download('.', downloaded);
  for (const name of ['in', 'tool', 'copy'])
    expect(microsecondsOf(`${downloaded}/${name}`)).toBe(1_000_000_000_123_456n);
  expect(['copy', 'plain'].map((name) => statSync(`${downloaded}/${name}`).mode & 0o100)).toEqual([0o100, 0]);

  // Nothing in the workspace is newer, so even an edit keeps the time that it came with.
  writeFileSync(`${saved}/in`, 'edited');
  utimesSync(`${saved}/in`, 1_500_000_000, 1_500_000_000);
  await workspace.upload(saved);
  expect((await workspace.list()).find(({ path }) => path === 'in')?.modifiedAt).toBe('2017-07-14T02:40:00.000Z');
});

test('a git repository goes to and fro, though write refuses its read-only files', async () => {
  const { client } = await fleetOver('HTTP');
  const [local, workspace] = [temporaryDirectory(), client.workspace('w')];
  const commit =
    'date +%N > a; git add a; git -c user.name=a -c user.email=a@b commit -qm a; git commit-graph write --reachable';
  const graph = '.git/objects/info/commit-graph';
  expect(await workspace.run({ shell: `git init -q; ${commit}` })).toMatchObject({ ok: true });
  await expect(workspace.write(graph, 'x')).rejects.toMatchObject({
    code: 'unwritable',
    message: expect.stringContaining('read-only'),
  });

  await workspace.download('.', local);
  execFileSync('sh', ['-ec', commit], { cwd: local, env: { PATH: process.env.PATH } });
  await workspace.upload(local);
  await workspace.upload(local);
  const checked = await workspace.run({ shell: `git fsck && git rev-list --count HEAD; stat -c %a ${graph}` });
  expect(checked.stdout).toBe('2\n444\n');
  await workspace.download('.', local);
  expect(statSync(`${local}/${graph}`).mode & 0o777).toBe(0o444);
});

test('a saved file keeps the mode of the one that it replaces, whatever the umask', async () => {
  const directory = temporaryDirectory();
  writeFileSync(`${directory}/shared`, '');
  chmodSync(`${directory}/shared`, 0o666);
  await saveFiles({ files: { shared: { base64: 'YQ==', bytes: 1, sha256: '' } } }, directory);
  expect([readFileSync(`${directory}/shared`, 'utf8'), statSync(`${directory}/shared`).mode & 0o777]).toEqual([
    'a',
    0o666,
  ]);
});

test('an idempotency key holds for the same files with other times, or with none', async () => {
  const { client } = await fleetOver('Redis');
  const send = (a: { text: string; modifiedAt?: Date; force?: boolean }) =>
    client.submit({ argv: ['true'], files: { a }, idempotencyKey: 'once' });
  const { id } = await send({ text: 'a' });
  expect((await send({ text: 'a', modifiedAt: new Date(), force: true })).id).toBe(id);
  await expect(send({ text: 'b' })).rejects.toMatchObject({ details: { field: 'idempotencyKey' } });
});
