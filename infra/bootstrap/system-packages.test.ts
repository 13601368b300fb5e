import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../test/support/host/temporary.ts';

/** Asks for Redis on a machine whose PATH has only the given stand-ins. */
async function meetRedisWith(scripts: Record<string, string>, uid = 0) {
  const bin = temporaryDirectory();
  symlinkSync('/usr/bin/env', `${bin}/env`);
  writeFileSync(`${bin}/calls`, '');
  for (const [name, body] of Object.entries(scripts)) {
    writeFileSync(`${bin}/${name}`, `#!/bin/sh\necho "${name} $*" >> "$PATH/calls"\n${body}\n`, { mode: 0o755 });
  }
  const program = `process.getuid = () => ${uid}; const { meet, REDIS } = await import('./infra/bootstrap/system-packages.mjs'); meet([REDIS]);`;
  const ended = await execa(process.execPath, ['--input-type=module', '-e', program], {
    env: { PATH: bin },
    reject: false,
  });
  return { ...ended, calls: readFileSync(`${bin}/calls`, 'utf8') };
}

const redisOnceInstalled = (version: string) => ({
  'apt-get': '[ "$1" != install ] || : > "$PATH/installed"',
  'redis-server': `test -e "$PATH/installed" && echo "Redis server v=${version} sha=0"`,
});

test('what is missing is installed, and said on stderr', async () => {
  const { exitCode, stdout, stderr, calls } = await meetRedisWith(redisOnceInstalled('7.0.15'));
  expect([exitCode, stdout]).toEqual([0, '']);
  expect(stderr).toContain('installing redis-server 7 or newer');
  expect(calls).toMatch(/apt-get update\napt-get install -y --no-install-recommends redis-server\n/);
});

test('what is there is left alone', async () => {
  const { exitCode, stderr, calls } = await meetRedisWith({
    'apt-get': '',
    'redis-server': 'echo "Redis server v=8.0.2"',
  });
  expect([exitCode, stderr, calls]).toEqual([0, '', 'redis-server --version\n']);
});

test('an ordinary user installs through sudo, or is given the exact command', async () => {
  const withSudo = await meetRedisWith(
    { ...redisOnceInstalled('7.0.15'), sudo: 'shift; [ "$1" = true ] || exec "$@"' },
    1000,
  );
  expect(withSudo.exitCode).toBe(0);

  const without = await meetRedisWith(redisOnceInstalled('7.0.15'), 1000);
  expect(without.exitCode).toBe(1);
  expect(without.stderr).toContain(
    'sudo apt-get update && sudo apt-get install -y --no-install-recommends redis-server',
  );
});

test('a distribution whose Redis is too old is told where to get a newer one', async () => {
  const { exitCode, stderr } = await meetRedisWith(redisOnceInstalled('6.0.16'));
  expect(exitCode).toBe(1);
  expect(stderr).toContain('add-apt-repository');
});
