import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Step } from '../launcher/wire.ts';
import { copySettings } from './copy-settings.ts';

function hostFile(mode: number, bytes: number): string {
  const file = join(mkdtempSync(join(tmpdir(), 'settings-')), 'file');
  onTestFinished(() => rmSync(dirname(file), { recursive: true }));
  writeFileSync(file, Buffer.alloc(bytes));
  chmodSync(file, mode);
  return file;
}

const bindOf = (source: string, path = '/etc/tool'): Step => ['bind', path, source, 'r'];

test('a small file is copied, if it is among the settings', () => {
  const file = hostFile(0o644, 128 * 1024);
  expect(copySettings([bindOf(file), bindOf(file, '/etc/other')], ['/etc/tool'])).toEqual([
    ['copy', '/etc/tool', file],
    bindOf(file, '/etc/other'),
  ]);
});

test.for([
  ['a file that others may not read', () => hostFile(0o640, 1)],
  ['a program', () => hostFile(0o744, 1)],
  ['a large file', () => hostFile(0o644, 128 * 1024 + 1)],
  ['a directory', () => dirname(hostFile(0o644, 1))],
] as const)('%s stays a mount', ([, make]) => {
  const steps = [bindOf(make())];
  expect(copySettings(steps, ['/etc/tool'])).toEqual(steps);
});
