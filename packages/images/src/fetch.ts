// Brings an image from its source into an OCI layout. skopeo checks each blob against its digest as it copies.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { formatBytes, parseImageSource, sha256 } from '@execfleet/protocol';
import { ARCHITECTURE, type Manifest, parseManifest, TAG, writeLayout } from './layout.ts';
import { runProgram } from './programs.ts';

const LOOPBACK_REGISTRY = /^(localhost|127(\.\d+){3})(:\d+)?\//;

export interface FetchOptions {
  layout: string;
  /** For skopeo's own files. */
  temporary: string;
  maxBytes: number;
  signal: AbortSignal;
  /** Called once the manifest is known. Returning false skips the layers. */
  isWanted(sha256: string, bytes: number): boolean;
}

/** Resolves to the digest of the image's manifest, as its source has it. */
export async function fetchImage(source: string, options: FetchOptions): Promise<string> {
  const { layout, temporary, maxBytes, signal, isWanted } = options;
  const { transport, path = '', reference } = parseImageSource(source);
  if (!reference && !existsSync(path)) throw new Error(`there is no ${path}`);
  // The same word stands for a root directory, and for skopeo's own format.
  const isRootDirectory =
    transport === 'dir' && !['manifest.json', 'version'].every((name) => existsSync(join(path, name)));
  if (isRootDirectory) return writeLayout(layout, path, signal);

  const skopeo = (...args: string[]): Promise<Buffer> => runProgram(['skopeo', '--tmpdir', temporary, ...args], signal);
  // As Docker does, since such a registry seldom has a certificate.
  const isLoopback = LOOPBACK_REGISTRY.test(reference ?? '');
  const readManifest = (from: string): Promise<Buffer> =>
    skopeo('inspect', '--raw', ...(isLoopback ? ['--tls-verify=false'] : []), from);
  // By digest, so that a tag that is moved meanwhile cannot give other files than the digest stands for.
  const pinned = (digest: string): string =>
    reference ? `docker://${reference.replace(/(:[^/@]*)?(@.*)?$/, '')}@${digest}` : source;

  const askedFor = /@(sha256:.*)$/.exec(reference ?? '')?.[1];
  const raw = await readManifest(askedFor ? pinned(askedFor) : source);
  const digest = `sha256:${sha256(raw)}`;
  if (digest !== (askedFor ?? digest)) throw new Error(`the registry gave a manifest whose digest is ${digest}`);
  const top = parseManifest(raw);
  const variant = top.manifests && variantIn(top.manifests);
  const { layers } = variant && reference ? parseManifest(await readManifest(pinned(variant))) : top;
  if (layers.some(({ urls }) => urls?.length))
    throw new Error('it has a layer that is to be fetched from another address');
  const bytes = layers.reduce((sum, { size }) => sum + size, 0);
  if (bytes > maxBytes) throw tooLarge(maxBytes);

  if (isWanted(sha256(raw), bytes)) {
    // umoci reads gzip and plain tar, and no zstd. skopeo labels Docker's layers as gzip, whatever they are.
    const isReadable = layers.length > 0 && layers.every(({ mediaType }) => /\.oci\..*\.tar(\+gzip)?$/.test(mediaType));
    const flags = [
      ...(isReadable
        ? ['--dest-oci-accept-uncompressed-layers']
        : ['--dest-compress-format=gzip', '--dest-compress-level=1']),
      ...(isLoopback ? ['--src-tls-verify=false'] : []),
    ];
    await skopeo(
      'copy',
      '--quiet',
      '--remove-signatures',
      '--retry-times=2',
      ...flags,
      pinned(digest),
      `oci:${layout}:${TAG}`,
    );
  }
  return sha256(raw);
}

function variantIn(manifests: NonNullable<Manifest['manifests']>): string {
  const own = manifests.find(
    ({ platform }) => !platform || (platform.os === 'linux' && platform.architecture === ARCHITECTURE),
  );
  if (!own) throw new Error(`it has no variant for linux/${ARCHITECTURE}`);
  return own.digest;
}

export function tooLarge(maxBytes: number): Error {
  return new Error(`it is larger than the ${formatBytes(maxBytes)} of the whole image cache; raise --image-cache`);
}
