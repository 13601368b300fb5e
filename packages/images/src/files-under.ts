import type { BigIntStats } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';

/** A path and all that is below it on the same file system, in order. It follows no link, and skips what has gone. */
export async function* filesUnder(path: string, device?: bigint): AsyncGenerator<[path: string, BigIntStats]> {
  const stats = await lstat(path, { bigint: true }).catch(() => undefined);
  if (!stats || stats.dev !== (device ?? stats.dev)) return;
  yield [path, stats];
  const names = stats.isDirectory() ? await readdir(path).catch(() => []) : [];
  for (const name of names.sort()) yield* filesUnder(join(path, name), stats.dev);
}
