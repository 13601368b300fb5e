// Brings an image from its source into an OCI layout. skopeo checks each blob against its digest as it copies.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { formatBytes, parseImageSource, sha256 } from '@execfleet/protocol';
import { ARCHITECTURE, type Manifest, parseManifest, TAG, writeLayout } from './layout.ts';
import { readLocalVariant, withPlainFiles } from './local-source.ts';
import { runProgram } from './programs.ts';

const MOST_VARIANTS = 16;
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
export async function fetchImage(given: string, options: FetchOptions): Promise<string> {
  const { layout, temporary, maxBytes, signal, isWanted } = options;
  const { transport, path = '', reference } = parseImageSource(given);
  if (!reference && !existsSync(path)) throw new Error(`there is no ${path}`);
  // The same word stands for a root directory, and for skopeo's own format.
  const isRootDirectory =
    transport === 'dir' && !['manifest.json', 'version'].every((name) => existsSync(join(path, name)));
  if (isRootDirectory && existsSync(join(path, 'oci-layout')))
    throw new Error('it is an OCI layout; write oci: for dir:');
  if (isRootDirectory) return writeLayout(layout, path, signal);

  const source = await withPlainFiles(given, temporary, signal);
  const skopeo = (...args: string[]): Promise<Buffer> => runProgram(['skopeo', '--tmpdir', temporary, ...args], signal);
  // As Docker does, since such a registry seldom has a certificate.
  const isLoopback = LOOPBACK_REGISTRY.test(reference ?? '');
  const readManifest = (from: string): Promise<Buffer> =>
    skopeo('inspect', '--raw', ...(isLoopback ? ['--tls-verify=false'] : []), from);
  // By digest, so that a tag that is moved meanwhile cannot give other files than the digest stands for.
  const pinned = (digest: string): string =>
    reference ? `docker://${reference.replace(/(:[^/@]*)?(@.*)?$/, '')}@${digest}` : source;

  async function checkedVariant(digest: string): Promise<Manifest> {
    const json = await (reference ? readManifest(pinned(digest)) : readLocalVariant(source, digest));
    if (`sha256:${sha256(json)}` !== digest) throw new Error(`the manifest ${digest} does not match its digest`);
    const manifest = parseManifest(json);
    if (manifest.manifests) throw new Error('it has an index inside its index');
    return manifest;
  }

  const askedFor = /@(sha256:.*)$/.exec(reference ?? '')?.[1];
  const raw = await readManifest(askedFor ? pinned(askedFor) : source);
  const digest = `sha256:${sha256(raw)}`;
  if (digest !== (askedFor ?? digest)) throw new Error(`the registry gave a manifest whose digest is ${digest}`);
  const top = parseManifest(raw);
  const variants = top.manifests ? variantsIn(top.manifests) : [];
  // From a registry the first one is copied. From a local source, skopeo may choose any.
  const manifests: Manifest[] = [];
  for (const variant of reference ? variants.slice(0, 1) : variants) manifests.push(await checkedVariant(variant));
  const { layers } = manifests[0] ?? top;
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
      pinned(variants[0] ?? digest),
      `oci:${layout}:${TAG}`,
    );
  }
  return sha256(raw);
}

function variantsIn(manifests: NonNullable<Manifest['manifests']>): string[] {
  const own = manifests.filter(
    ({ platform }) => !platform || (platform.os === 'linux' && platform.architecture === ARCHITECTURE),
  );
  if (own.length === 0) throw new Error(`it has no variant for linux/${ARCHITECTURE}`);
  if (own.length > MOST_VARIANTS) throw new Error(`it has more than ${MOST_VARIANTS} variants for this host`);
  // First the variant that every processor of this architecture can run.
  const rank = ({ platform }: (typeof own)[number]): number =>
    platform ? Number(!/^(v[18])?$/.test(platform.variant ?? '')) : 2;
  return own.sort((one, other) => rank(one) - rank(other)).map(({ digest }) => digest);
}

export function tooLarge(maxBytes: number): Error {
  return new Error(`it is larger than the ${formatBytes(maxBytes)} of the whole image cache; raise --image-cache`);
}
