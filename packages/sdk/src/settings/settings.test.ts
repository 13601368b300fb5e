import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../../test/support/host/temporary.ts';
import { formatEnvFile, loadSettings } from './settings.ts';

function load(content: string | Buffer, overrides = {}, env = {}) {
  const dir = temporaryDirectory();
  writeFileSync(join(dir, 'env'), content);
  return loadSettings(overrides, { env: { EXECFLEET_DIR: dir, ...env } });
}

const CLEAN = 'EXECFLEET_REDIS_URL=redis://:p=ss@cache:6380\nEXECFLEET_CONCURRENCY=4\n';

test('overrides come before variables, and variables before the file', () => {
  const file = 'EXECFLEET_NAMESPACE=file\nEXECFLEET_TOKEN=file\nEXECFLEET_LEASE=20\nEXECFLEET_POLICY=p.yaml\n';
  const settings = load(
    file,
    { namespace: 'flag' },
    { EXECFLEET_NAMESPACE: 'variable', EXECFLEET_TOKEN: 'variable\n', EXECFLEET_LEASE: '' },
  );
  expect(settings).toMatchObject({
    namespace: 'flag',
    token: 'variable',
    lease: 20_000,
    policy: join(settings.dir, 'p.yaml'),
  });
});

test.each<[string, string | Buffer]>([
  ['nothing odd', CLEAN],
  ['CRLF and a byte order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['blank lines, comments and no last newline', `\n# ours\nOTHER=1\n\n${CLEAN.trimEnd()}  # four`],
  ['export, quotes and spaces', CLEAN.replace(/^(\w+)=(.*)$/gm, 'export $1 = "$2" ')],
])('a settings file with %s is read', (_, saved) => {
  expect(load(saved)).toMatchObject({ redisUrl: 'redis://:p=ss@cache:6380', concurrency: 4 });
});

test('a written value comes back unchanged', () => {
  expect(load(formatEnvFile({ EXECFLEET_POLICY: '/my files #2/p.yaml' })).policy).toBe('/my files #2/p.yaml');
});

test.each([
  ['/builds/#12/p.yaml', '/builds/#12/p.yaml'],
  ['/p.yaml # ours', '/p.yaml'],
  ['"/a\\new.yaml"', '/a\\new.yaml'],
  ["'/it's #2.yaml'", "/it's #2.yaml"],
])('the value %s, which util.parseEnv misreads on some version of Node, is %s', (written, value) => {
  expect(load(`EXECFLEET_POLICY=${written}`).policy).toBe(value);
});

test('a bad setting is refused with its name and where it came from, but never a secret', () => {
  expect(() => load(CLEAN.replace('4', 'many'))).toThrow(
    /env:2: EXECFLEET_CONCURRENCY must be a whole number, not "many"/,
  );
  expect(() => load(`${CLEAN}EXECFLEET_POLICI=x`)).toThrow(/env:3: EXECFLEET_POLICI is not a setting/);
  expect(() => load(`${CLEAN}canary`)).toThrow(/env:3: expected KEY=value$/);
  expect(() => load('', {}, { EXECFLEET_NAMESPACE: 'a}{b' })).toThrow(/^EXECFLEET_NAMESPACE must be 1 to 64 letters/);
  expect(() => load('', { redisUrl: 'http://:canary@cache' })).toThrow(/^redisUrl must look like (?!.*canary)/);
});
