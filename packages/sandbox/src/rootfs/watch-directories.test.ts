import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { watchDirectories } from './watch-directories.ts';

function newDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'watched-'));
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => {
    vi.useRealTimers();
    rmSync(directory, { recursive: true });
  });
  return directory;
}

test('a directory is unchanged for as long as it is left alone, and one that appears is a change', () => {
  const later = join(newDirectory(), 'later');
  vi.advanceTimersByTime(3000);
  const [isChanged, hasAppeared] = [watchDirectories(['/usr']), watchDirectories([later])];
  vi.advanceTimersByTime(60_000);
  expect([isChanged(), hasAppeared()]).toEqual([false, false]);
  writeFileSync(later, '');
  vi.advanceTimersByTime(1000);
  expect([isChanged(), hasAppeared()]).toEqual([false, true]);
});

test('a directory that had only just changed is not trusted to have stayed the same', () => {
  const mayHaveChanged = watchDirectories([newDirectory()]);
  expect(mayHaveChanged()).toBe(false);
  vi.advanceTimersByTime(1000);
  expect(mayHaveChanged()).toBe(true);
});
