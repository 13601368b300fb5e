import { createHash } from 'node:crypto';
import { realpath } from 'node:fs/promises';
import { parseImageSource } from '@execfleet/protocol';
import { filesUnder } from './files-under.ts';

/** Changes when a source on this host does. Undefined for a registry's image, and for a source that is not there. */
export async function stampOf(source: string): Promise<string | undefined> {
  const { path } = parseImageSource(source);
  const real = path && (await realpath(path).catch(() => undefined));
  if (!real) return undefined;
  const hash = createHash('sha256');
  for await (const [file, { ctimeNs, size }] of filesUnder(real)) hash.update(`${file}\0${ctimeNs} ${size}\0`);
  return hash.digest('hex');
}
