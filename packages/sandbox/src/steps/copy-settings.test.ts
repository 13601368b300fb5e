import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Step } from '../launcher/wire.ts';
import { copySettings } from './copy-settings.ts';

/** A directory with these files, and the step that shows it at /etc/tool. */
function settings(files: Record<string, string>) {
  const host = mkdtempSync(join(tmpdir(), 'settings-'));
  onTestFinished(() => rmSync(host, { recursive: true }));
  chmodSync(host, 0o755);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(host, name)), { recursive: true });
    writeFileSync(join(host, name), content);
  }
  return { host, bind: ['bind', '/etc/tool', host, 'r'] as Step };
}

test('a small directory is copied with its links, and each of its entries is followed for changes', () => {
  const { host, bind } = settings({ 'inner/file': 'a' });
  symlinkSync('/etc/shadow', join(host, 'link'));
  expect(copySettings([bind], ['/etc/tool'])).toMatchObject({
    steps: [
      ['directory', '/etc/tool'],
      ['directory', '/etc/tool/inner'],
      ['copy', '/etc/tool/inner/file', `${host}/inner/file`],
      ['link', '/etc/tool/link', '/etc/shadow'],
    ],
    sources: [host, `${host}/inner`, `${host}/inner/file`, `${host}/link`],
  });
});

test.for([
  ['a file that others may not read', 'inner/file', 0o640],
  ['a program', 'inner/file', 0o755],
  ['a directory that others may not enter', 'inner', 0o744],
  ['a directory that others may not list', 'inner', 0o711],
] as const)('a directory with %s stays a mount', ([, name, mode]) => {
  const { host, bind } = settings({ 'inner/file': 'a' });
  chmodSync(join(host, name), mode);
  expect(copySettings([bind], ['/etc/tool'])).toMatchObject({ steps: [bind], sources: [] });
});

test('so does one that is large, has many entries, holds a hidden file, or is not among the settings', () => {
  const [large, many, small] = [
    settings({ file: 'a'.repeat(200_000) }).bind,
    settings(Object.fromEntries([...'abcdefgh'].map((name) => [name, '']))).bind,
    settings({ key: 'secret' }).bind,
  ];
  for (const steps of [[large], [many], [small, ['hide', '/etc/tool', 'key', 1n, 1n] as Step]])
    expect(copySettings(steps, ['/etc/tool']).steps).toEqual(steps);
  expect(copySettings([small], ['/etc/other']).steps).toEqual([small]);
});

test('once the copies come to 4 MiB, the rest stay mounts', () => {
  const { host } = settings({ file: 'a'.repeat(128 * 1024) });
  const paths = Array.from({ length: 34 }, (_, at) => `/etc/${at}`);
  const { steps } = copySettings(
    paths.map((path) => ['bind', path, `${host}/file`, 'r']),
    paths,
  );
  expect(steps.map(([op]) => op)).toEqual([...Array(32).fill('copy'), 'bind', 'bind']);
});
