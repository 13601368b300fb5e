// Checks an image on this host before skopeo reads it, since skopeo follows links and runs outside any sandbox.
import { mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseImageSource, quote } from '@execfleet/protocol';
import { runProgram } from './programs.ts';

/**
 * Resolves to a source with the same image, and only plain files. An OCI archive is extracted first, because a listing
 * can differ from what another reader finds in it. A docker archive is read in place, so its links stay inside it.
 */
export async function withPlainFiles(source: string, temporary: string, signal: AbortSignal): Promise<string> {
  const { transport, path = '', tag } = parseImageSource(source);
  if (transport === 'oci' || transport === 'dir') await checkPlainFiles(path);
  if (transport !== 'oci-archive') return source;
  const layout = join(temporary, 'archive');
  await mkdir(layout);
  const flags = ['--force-local', '--no-same-owner', '--no-same-permissions'];
  await runProgram(['tar', ...flags, '-xf', path, '-C', layout], signal);
  await checkPlainFiles(layout);
  return `oci:${layout}${tag}`;
}

async function checkPlainFiles(directory: string): Promise<void> {
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    if (entry.isDirectory()) await checkPlainFiles(join(directory, entry.name));
    else if (!entry.isFile()) throw new Error(`its ${quote(entry.name)} is a link or a device, and not a plain file`);
  }
}

/** The manifest of one variant of an image for several platforms, which skopeo has no way to print. */
export function readLocalVariant(source: string, digest: string): Promise<Buffer> {
  const { transport, path = '' } = parseImageSource(source);
  const hex = digest.slice('sha256:'.length);
  return readFile(join(path, transport === 'oci' ? `blobs/sha256/${hex}` : `${hex}.manifest.json`));
}
