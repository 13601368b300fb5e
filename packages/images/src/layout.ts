// The OCI image layout, to which every source is brought before it is unpacked.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdir, readFile, rename, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { KIB, quote, sha256 } from '@execfleet/protocol';
import { z } from 'zod';
import { runProgram } from './programs.ts';

export const TAG = 'image';

/** Go's name for it, which images use. */
export const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;

const BOUNDS = { layers: 256, variables: 512, envBytes: 128 * KIB };
const MEDIA_TYPE = 'application/vnd.oci.image';

const descriptorSchema = z.object({
  mediaType: z.string().default(''),
  digest: z.string().regex(/^sha256:[\da-f]{64}$/),
  size: z.number().min(0),
  platform: z.object({ os: z.string(), architecture: z.string(), variant: z.string().optional() }).optional(),
});

const manifestSchema = z.object({
  /** If it is an index of the image's variants. */
  manifests: z.array(descriptorSchema).optional(),
  config: descriptorSchema.optional(),
  layers: z.array(descriptorSchema).max(BOUNDS.layers).default([]),
});

const configSchema = z.object({
  os: z.string().optional(),
  architecture: z.string().optional(),
  config: z.object({ Env: z.array(z.string()).max(BOUNDS.variables).nullish() }).nullish(),
});

export type Manifest = z.infer<typeof manifestSchema>;

export function parseManifest(json: Buffer): Manifest {
  const parsed = manifestSchema.safeParse(parseJson(json));
  if (!parsed.success)
    throw new Error(`its manifest is not that of an image with SHA-256 digests and at most ${BOUNDS.layers} layers`);
  checkKeys(json.toString());
  return parsed.data;
}

/** This reads the text, because skopeo ignores the case of a key and merges the values of a repeated one. */
function checkKeys(json: string): void {
  let inAnnotations = false;
  for (const [token, colon, opening] of json.matchAll(/\}|"[^"\\]*(?:\\.[^"\\]*)*"(?=(\s*:\s*)(\{|\[\s*[^\s\]])?|)/g)) {
    const key: string = colon ? JSON.parse(token) : '';
    // Their keys are free text, and their values are strings.
    inAnnotations = inAnnotations ? token !== '}' && !opening : key === 'annotations' && opening === '{';
    if (inAnnotations || !/^(manifests|config|layers|digest|size|platform|os|architecture|urls)$/iu.test(key)) continue;
    if (!/^[a-z]+$/.test(key)) throw new Error(`its manifest has the key ${quote(key)}, which must be in lower case`);
    // skopeo would fetch it from outside any sandbox or egress rule.
    if (key === 'urls' && opening) throw new Error('it has a part that is to be fetched from another address');
  }
}

/** The parser's own error would quote the text to the job. */
function parseJson(json: Buffer): unknown {
  try {
    return JSON.parse(json.toString());
  } catch {
    return undefined;
  }
}

/** What a layout says of its one image. Throws if this host could not run it. */
export async function readLayout(layout: string): Promise<{ env: Record<string, string>; layers: Manifest['layers'] }> {
  const blob = (digest = ''): Promise<Buffer> => readFile(join(layout, 'blobs', digest.replace(':', '/')));
  const index = parseManifest(await readFile(join(layout, 'index.json')));
  const { config, layers } = parseManifest(await blob(index.manifests?.[0]?.digest));
  const settings = configSchema.safeParse(parseJson(await blob(config?.digest))).data;
  const variables = settings?.config?.Env ?? [];
  if (!settings || Buffer.byteLength(variables.join()) > BOUNDS.envBytes || variables.join().includes('\0'))
    throw new Error(`its configuration is invalid, or has more than ${BOUNDS.variables} variables or 128 KiB of them`);
  const platform = `${settings.os || 'linux'}/${settings.architecture || ARCHITECTURE}`;
  if (platform !== `linux/${ARCHITECTURE}`)
    throw new Error(`it is for ${quote(platform)}, and this host is linux/${ARCHITECTURE}`);
  const pairs = variables
    .map((variable) => /^([^=]+)=(.*)$/s.exec(variable.toWellFormed())?.slice(1))
    .filter((pair) => pair !== undefined);
  return { env: Object.fromEntries(pairs), layers };
}

/** Makes an image of a root directory, and resolves to its manifest's digest, which the same files always give. */
export async function writeLayout(layout: string, root: string, signal: AbortSignal): Promise<string> {
  const blobs = join(layout, 'blobs/sha256');
  await mkdir(blobs, { recursive: true });
  // An ordinary user who has unpacked a root directory owns what is meant to be root's.
  const owner = (await stat(root)).uid === 0 ? [] : ['--owner=0', '--group=0'];
  const tar = join(layout, 'layer.tar');
  await runProgram(
    ['tar', '--numeric-owner', '--sort=name', '--one-file-system', ...owner, '-cf', tar, '-C', root, '.'],
    signal,
  );
  const hash = createHash('sha256');
  await pipeline(createReadStream(tar), hash, { signal });
  const [digest, { size }] = [hash.digest('hex'), await stat(tar)];
  await rename(tar, join(blobs, digest));

  async function store(kind: string, value: object) {
    const json = JSON.stringify(value);
    await writeFile(join(blobs, sha256(json)), json);
    return { mediaType: `${MEDIA_TYPE}.${kind}.v1+json`, digest: `sha256:${sha256(json)}`, size: json.length };
  }
  const layer = { mediaType: `${MEDIA_TYPE}.layer.v1.tar`, digest: `sha256:${digest}`, size };
  const rootfs = { type: 'layers', diff_ids: [layer.digest] };
  const config = await store('config', { architecture: ARCHITECTURE, os: 'linux', rootfs });
  const manifest = await store('manifest', { schemaVersion: 2, config, layers: [layer] });
  const manifests = [{ ...manifest, annotations: { 'org.opencontainers.image.ref.name': TAG } }];
  await writeFile(join(layout, 'index.json'), JSON.stringify({ schemaVersion: 2, manifests }));
  await writeFile(join(layout, 'oci-layout'), JSON.stringify({ imageLayoutVersion: '1.0.0' }));
  return manifest.digest.slice('sha256:'.length);
}
