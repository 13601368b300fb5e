// Checks an image on this host before skopeo reads it, since skopeo follows links and runs outside any sandbox.
import { readFile, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { type ImageSource, quote } from '@execfleet/protocol';
import { filesUnder } from './files-under.ts';
import { runProgram } from './programs.ts';

/** A docker archive is read in place, so its links stay inside it. */
export async function checkPlainFiles({ transport, path = '' }: ImageSource, signal: AbortSignal): Promise<void> {
  if (transport === 'oci-archive') {
    const listing = String(await runProgram(['tar', '--force-local', '-tvf', path], signal));
    if (/^[^d\n-]/m.test(listing)) throw new Error('its archive holds a link or a device, and not only plain files');
  } else if (transport === 'oci' || transport === 'dir') {
    for await (const [file, stats] of filesUnder(await realpath(path))) {
      if (!stats.isFile() && !stats.isDirectory())
        throw new Error(`${quote(file)} is not a plain file; if you trust its links, copy the image with \`cp -rL\``);
    }
  }
}

/** The manifest of one variant of an image for several platforms, which skopeo has no way to print. */
export function readLocalVariant(
  { transport, path = '' }: ImageSource,
  digest: string,
  signal: AbortSignal,
): Promise<Buffer> {
  const hex = digest.slice('sha256:'.length);
  if (transport === 'oci-archive')
    return runProgram(['tar', '--force-local', '-xOf', path, '--no-anchored', `blobs/sha256/${hex}`], signal);
  return readFile(join(path, transport === 'oci' ? `blobs/sha256/${hex}` : `${hex}.manifest.json`), { signal });
}
