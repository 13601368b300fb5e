import { MIB } from '@execfleet/protocol';
import { expect, test } from 'vitest';
import { temporaryFile } from '../../../../test/support/host/temporary.ts';
import { loadPolicy, readPolicy } from '../index.ts';

const CLEAN = `commands:
  - name: grep
    capabilities: [ShellRead]
    description: Search text
sandbox:
  memory_limit: 512m
  cpu_limit: 2.0
  timeout_seconds: 20
  max_processes: 10
  readonly_root: true
  writable_paths: [/workspace]
`;

test("the sandbox block's timeout is a default, and its other figures are both default and ceiling", () => {
  expect(readPolicy(CLEAN, 'p.yaml')).toMatchObject({
    defaults: { memoryBytes: 512 * MIB, cpus: 2, processes: 10, timeoutMs: 20_000 },
    ceilings: { memoryBytes: 512 * MIB, cpus: 2, processes: 10, timeoutMs: 600_000, outputBytes: 4 * MIB },
    scratch: ['/tmp', '/workspace'],
    queue: { perSubject: 100, perNamespace: 10_000 },
  });
});

test.each<[string, string | Buffer]>([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['a byte order mark', `\ufeff${CLEAN}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['blank lines and comments', `# ours\n---\n\n${CLEAN.replaceAll('\n', '  \n\n')}`],
  ['no last newline', CLEAN.trimEnd()],
  ['512MB', CLEAN.replace('512m', '512MB')],
  ['"512MiB"', CLEAN.replace('512m', '"512MiB"')],
  ['quoted numbers', CLEAN.replace('20', '"20"').replace('2.0', "'2'")],
  ['a key with nothing under it', `${CLEAN}mounts:\n#  - path: /data\n`],
  ['a slash after a directory', CLEAN.replace('/workspace', '/workspace/')],
])('a policy saved with %s reads like the clean one, digest included', (_, saved) => {
  expect(loadPolicy(temporaryFile('p.yaml', saved))).toEqual(readPolicy(CLEAN, 'p.yaml'));
});

test('programs whose names YAML would read as something else are still names', () => {
  const names = ['true', 'false', 'yes', '7'];
  const yaml = `commands:\n${names.map((name) => `  - {name: ${name}, capabilities: []}\n`).join('')}`;
  expect(readPolicy(yaml, 'p.yaml').commands.map(({ name }) => name)).toEqual(names);
});

test.each([
  [CLEAN.replace('ShellRead', 'ShelRead'), /^p.yaml:3: commands\[0\].capabilities\[0\] must be one of .*"ShelRead"/],
  [CLEAN.replace('    capabilities: [ShellRead]\n', ''), /^p.yaml:2: commands\[0\].capabilities is required/],
  [CLEAN.replace('memory_limit', 'memory'), /^p.yaml:6: sandbox.memory is not a known field/],
  [CLEAN.replace('512m', 'lots'), /^p.yaml:6: sandbox.memory_limit must be a size/],
  [CLEAN.replace('root: true', 'root: false'), /^p.yaml:10: sandbox.readonly_root must be true/],
  [CLEAN.replace('/workspace', '/usr/local'), /^p.yaml:11: sandbox.writable_paths\[0\] overlaps \/usr/],
  [CLEAN.replace('  cpu_limit', '\tcpu_limit'), /^p.yaml:7: invalid YAML/],
  [`${CLEAN}commands: []\n`, /^p.yaml:12: invalid YAML: Map keys must be unique/],
  [`${CLEAN}mounts:\n  - path: data\n`, /^p.yaml:13: mounts\[0\].path must be an absolute path/],
  ['mounts: [{ path: /opt/a, bin: [../b] }]', /^p.yaml:1: mounts\[0\].bin\[0\] must be in its mount/],
  ['mounts: [{ path: /opt/a, bin: [bin] }, { path: /opt/a/bin, mode: rw }]', /bin\[0\] is writable/],
  ['mounts: [{ path: /opt/a, env: { PATH: /opt/a } }]', /env.PATH cannot be set here/],
  ['sandbox: { system_paths: [/etc] }', /system_paths\[0\] overlaps \/etc/],
  ['images: { a: { source: "debian:12" } }', /images.a.source must be docker:/],
  ['images: { a: { source: "oci:layout:a" } }', /images.a.source must have an absolute path/],
  ['default_image: a', /default_image must be one of the images/],
  ['shell: bash', /^p.yaml:1: shell must be an absolute path/],
  [`${CLEAN}mounts:\n  - path: /\n`, /^p.yaml:13: mounts\[0\].path would cover/],
  [`${CLEAN}mounts:\n  - path: /srv/../proc/1\n`, /^p.yaml:13: mounts\[0\].path lies in \/proc/],
  [
    `${CLEAN}tools:\n  exec:\n    disabled_rules: [rm]\n`,
    /^p.yaml:14: tools.exec.disabled_rules\[0\] must be one of rm-force/,
  ],
  [
    'commands:\n  - {name: a, capabilities: []}\n  - {name: a, capabilities: []}',
    /^p.yaml:3: .*lists "a" a second time/,
  ],
  ['commands:\n  - name: *\n', /^p.yaml:2: invalid YAML: .*needs quotes/],
  ['', /^p.yaml:1: the policy is empty/],
  [`a: ${'['.repeat(50_000)}`, /^p.yaml:1: /],
  [
    `a: &a [x, x]\n${[...'bcdefghijklmnop'].map((key, at) => `${key}: &${key} [${Array(9).fill(`*${'abcdefghijklmno'[at]}`)}]\n`).join('')}`,
    /alias/,
  ],
])('a bad policy is refused with its line and field (%#)', (yaml, message) => {
  expect(() => readPolicy(yaml, 'p.yaml')).toThrow(
    expect.objectContaining({ code: 'invalid_args', message: expect.stringMatching(message) }),
  );
});

test('a file that is missing, endless or not text is refused by name', () => {
  expect(() => loadPolicy('/absent.yaml')).toThrow('cannot read the policy at /absent.yaml: there is no such file');
  expect(() => loadPolicy('/dev/zero')).toThrow('larger than 1 MiB');
  expect(() => loadPolicy(temporaryFile('p.yaml', Buffer.from('python: /opt/caf\xe9', 'latin1')))).toThrow('not UTF-8');
});

test.each([
  'hosts:\n  - a.test\n  - "*.b.test:81"\n',
  '\ufeff# ours\r\n- a.test\r\n- "*.b.test:81"',
  '["a.test", "*.b.test:81"]',
  '# ours\na.test  # the API\n\n*.b.test:81\n',
])("a hosts file such as %j adds to the policy's hosts", (content) => {
  const merged = readPolicy('hosts: [c.test]', 'p.yaml', { hostsFile: temporaryFile('hosts', content) });
  expect(merged).toEqual(readPolicy('hosts: [c.test, a.test, "*.b.test:81"]', 'p.yaml'));
});

test('a hosts file may be empty, and a bad entry is refused by its line', () => {
  const load = (content: string) => readPolicy('{}', 'p.yaml', { hostsFile: temporaryFile('hosts', content) }).hosts;
  expect([load('# none\n'), load('hosts:\n')]).toEqual([[], []]);
  expect(() => load('a.test\nhttps://b.test/\n')).toThrow(/hosts:2: .*must be like example.com/);
});
