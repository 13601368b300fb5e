// Installs the package as a user does, outside the checkout. npm needs its registry, or its cache, for this.
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../support/host/temporary.ts';

const PATIENCE_MS = 600_000;

// `npm run` tells its children which project they are in.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name)),
);
const inside = (cwd: string) =>
  execa({ cwd, env: { ...env, npm_config_prefer_offline: 'true' }, extendEnv: false, input: '' });

const PROGRAM = `
import { connect, ExecfleetError, type Result } from 'execfleet';
import { startLocalFleet } from 'execfleet/local';
import { execTool } from 'execfleet/tools';

async function main(): Promise<void> {
  const fleet = await startLocalFleet({ gateway: {} });
  if (!(await fetch(fleet.url + '/console/console.js')).ok) throw new Error('there is no console');
  const client = await connect({ dir: fleet.dir });
  const result: Result = await client.run({ argv: ['/bin/echo', 'hi'] });
  // @ts-expect-error
  const refusal: unknown = await client.run({ argv: 7 }).catch((error: unknown) => error);
  const isOneClass = refusal instanceof ExecfleetError && refusal instanceof (await import('execfleet')).ExecfleetError;
  console.log(result.stdout.trim(), isOneClass, typeof execTool);
  await client.close();
  await fleet.close();
}
void main();
`;

async function installed(...what: string[]): Promise<string> {
  const project = temporaryDirectory();
  writeFileSync(join(project, 'package.json'), '{}');
  await inside(project)`npm install --no-audit --no-fund ${what}`;
  return project;
}

async function expectToWork(project: string): Promise<void> {
  const run = inside(project);
  expect(await run`npx --no execfleet run -- /bin/echo hi`).toMatchObject({ stdout: 'hi', stderr: '' });
  const listing = { input: '{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n', env: { XDG_STATE_HOME: project } };
  expect((await run(listing)`npx --no execfleet mcp`).stdout).toContain('run_command');
  for (const kind of ['m', 'c']) writeFileSync(join(project, `program.${kind}ts`), PROGRAM);
  const types = ['--typeRoots', resolve('node_modules/@types'), '--types', 'node'];
  await run`${resolve('node_modules/.bin/tsc')} --strict --module node16 --target es2022 ${types} program.mts program.cts`;
  for (const file of ['program.mjs', 'program.cjs'])
    expect(await run`${process.execPath} ${file}`).toMatchObject({ stdout: 'hi true function', stderr: '' });
}

test(
  'the tarball is sound, works with no install script, and compiles its launcher for another architecture',
  async () => {
    const store = temporaryDirectory();
    await inside('.')`npm pack --ignore-scripts --pack-destination ${store}`;
    const tarball = join(store, readdirSync(store)[0]);
    await inside('.')`node_modules/.bin/publint run --strict ${tarball}`;
    await inside('.')`node_modules/.bin/attw --no-definitely-typed ${tarball}`;
    const { stdout: listing } = await execa`tar tf ${tarball}`;
    expect(listing).toContain('package/LICENSE');
    expect(listing).not.toMatch(/\.compiled|\.test\.|\.key$/m);

    const project = await installed('--ignore-scripts', tarball);
    const dist = join(project, 'node_modules/execfleet/dist');
    expect((await execa({ reject: false, all: true })`ldd ${dist}/execfleet-launcher`).all).toMatch(
      /statically linked|not a dynamic/,
    );
    await expectToWork(project);

    // Marks it as built for RISC-V.
    const launcher = readFileSync(`${dist}/execfleet-launcher`);
    launcher.writeUInt16LE(243, 18);
    writeFileSync(`${dist}/execfleet-launcher`, launcher);
    const echo = (CC: string) =>
      inside(project)({ env: { CC }, reject: false })`npx --no execfleet run -- /bin/echo hi`;
    expect(await echo('absent-cc')).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining('install a C compiler'),
    });
    expect(await echo('cc')).toMatchObject({ stdout: 'hi', stderr: '' });
    expect(await echo('absent-cc')).toMatchObject({ stdout: 'hi', stderr: '' });
  },
  PATIENCE_MS,
);

test(
  'it installs from a git URL',
  async () => {
    // A repository of the files as they are now, committed or not.
    const repository = join(temporaryDirectory(), 'execfleet');
    mkdirSync(repository);
    const { stdout: files } = await execa`git ls-files -z --cached --others --exclude-standard`;
    const { stdout: deleted } = await execa`git ls-files -z --deleted`;
    for (const file of files.split('\0')) if (!deleted.split('\0').includes(file)) cpSync(file, join(repository, file));
    const git = inside(repository);
    await git`git init -q`;
    await git`git add -A`;
    await git`git -c user.name=test -c user.email=test@localhost commit -qm all`;

    const project = await installed(`git+file://${repository}`);
    rmSync(repository, { recursive: true });
    await expectToWork(project);
  },
  PATIENCE_MS,
);
