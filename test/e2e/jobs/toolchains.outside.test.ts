// The recipes of docs/operate/toolchains.md, with what `npm run test:toolchains` has fetched.
import { chmodSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { commandLine } from '../../support/fleet/cli.ts';
import { localFleet } from '../../support/fleet/fleet.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

const CONDA = resolve('.cache/tools/toolchains');

const fleetWith = (...mounts: object[]) =>
  localFleet({
    policy: { commands: [{ name: '*', capabilities: [] }], mounts, tools: { exec: { enable_deny_patterns: false } } },
  });

const runWith = (toolchain: string, ...words: string[]) =>
  commandLine(join(temporaryDirectory(), 'none')).cli(['run', '--toolchain', toolchain, ...words]);

test.for([
  [
    'rustup',
    'rustc --print sysroot',
    'echo "fn main() { print!(\\"{}\\", 6 * 7) }" > a.rs && rustc a.rs && cargo -V >&2 && ./a',
  ],
  [
    'pyenv',
    'pyenv prefix',
    'python -m venv v && v/bin/pip -V >&2 && v/bin/python -c "import ssl; print(6 * 7, end=str())"',
  ],
])("one flag gives jobs %s's toolchain", async ([manager, locate, shell], { skip }) => {
  const { failed, stdout: directory } = await execa('sh', ['-c', locate], { reject: false });
  const isAbsent = failed || !directory.includes(manager);
  if (isAbsent) console.warn(`SKIPPED: this user has no toolchain from ${manager}`);
  skip(isAbsent);
  expect(await runWith(directory, '--shell', shell)).toMatchObject({ exitCode: 0, stdout: '42' });
});

// An environment of conda's has Node laid out as nvm has it.
test("one flag gives jobs a conda environment's Python, Node and npm, as bare names", async () => {
  expect((await runWith(CONDA, '--python', 'import sys; print(sys.prefix)')).stdout).toBe(`${CONDA}\n`);
  expect((await runWith(CONDA, '--', 'npm', 'exec', '--offline', '--call', 'node -p process.execPath')).stdout).toBe(
    `${CONDA}/bin/node\n`,
  );
  expect(await runWith(`${CONDA}/lib`, '--', 'true')).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining('has no directory bin'),
  });
});

test('.NET 8 builds and runs a program under the default limits', async () => {
  const env = { DOTNET_ROOT: `${CONDA}/lib/dotnet`, DOTNET_NOLOGO: '1', DOTNET_CLI_TELEMETRY_OPTOUT: '1' };
  const fleet = await fleetWith({ path: CONDA, bin: ['lib/dotnet'], env });
  const result = await fleet.run({ shell: 'dotnet new console -o hello >&2 && dotnet run --project hello' });
  expect(result, result.stderr).toMatchObject({ ok: true, stdout: 'Hello, World!\n' });
});

test("with a shared read-only cache, Go compiles only the job's own package", async () => {
  const cache = temporaryDirectory();
  await execa(`${CONDA}/bin/go`, ['build', 'fmt'], { env: { GOCACHE: cache, CGO_ENABLED: '0' } });
  await execa('rm', [join(cache, 'trim.txt')]);
  symlinkSync('/tmp/go-trim.txt', join(cache, 'trim.txt'));
  await execa('chmod', ['-R', 'a+rX', cache]);
  const fleet = await fleetWith(
    { path: CONDA, bin: ['bin'] },
    { path: cache, env: { GOCACHE: cache, GODEBUG: 'goindex=0', CGO_ENABLED: '0' } },
  );
  const files = { 'go.mod': 'module m\n', 'm.go': 'package main\nimport "fmt"\nfunc main() { fmt.Print(6 * 7) }\n' };
  // Go treats files that have just been written differently.
  const result = await fleet.run({ shell: 'touch -d yesterday *; go build -v && ./m', files });
  expect(result).toMatchObject({ ok: true, stdout: '42', stderr: 'm\n' });
});

test("the manual's way to find a missing file finds it, and a system path then shows it", async () => {
  const [, recipe] = /```sh\n(execfleet run --shell -- 'strace .*?)```/s.exec(
    readFileSync('docs/operate/toolchains.md', 'utf8'),
  );
  const bin = temporaryDirectory();
  writeFileSync(join(bin, 'execfleet'), `#!/bin/sh\nexec '${process.execPath}' '${resolve('dist/cli.js')}' "$@"\n`);
  chmodSync(join(bin, 'execfleet'), 0o755);
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const { stdout } = await execa('sh', ['-c', recipe.replace('COMMAND', 'cat /etc/shells /etc/absent')], {
    cwd: bin,
    env,
    input: '',
  });
  expect(stdout).toBe('/etc/shells');
  const fleet = await localFleet({
    policy: { commands: [{ name: 'cat', capabilities: [] }], sandbox: { system_paths: [stdout] } },
  });
  expect(await fleet.run({ argv: ['cat', stdout] })).toMatchObject({ stdout: readFileSync(stdout, 'utf8') });
});
