import { chmodSync, closeSync, fsyncSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** Replaces a file atomically: after a crash it has either all of its old content or all of the new. */
export function replaceFile(file: string, content: string, mode?: number): void {
  writeFileSync(`${file}.new`, content, { flush: true, mode });
  // Whatever the umask is, and whatever an earlier attempt has left.
  if (mode !== undefined) chmodSync(`${file}.new`, mode);
  renameSync(`${file}.new`, file);
}

/** Also makes sure that a crash cannot bring the old content back. */
export function replaceDurably(file: string, content: string): void {
  replaceFile(file, content);
  syncDirectory(dirname(file));
}

export function syncDirectory(directory: string): void {
  const fd = openSync(directory, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
