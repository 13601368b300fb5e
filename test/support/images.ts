// Small images, written entry by entry, so that a test can put anything in a layer.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

export interface Entry {
  path: string;
  content?: string | Buffer;
  /** As tar has it: 1 a hard link, 2 a symbolic one, 3 a device, 5 a directory and 6 a FIFO. */
  type?: number;
  target?: string;
  mode?: number;
  owner?: number;
}

export interface ImageSpec {
  /** On top of a layer with BusyBox. */
  layers?: Entry[][];
  env?: string[];
  architecture?: string;
  /** Changes each layer's entry in the manifest. */
  describe?: object;
  describeConfig?: object;
}

const APPLETS = ['sh', 'cat', 'id', 'env', 'ls', 'su', 'true', 'uname', 'sleep'];

export const script = (path: string, text: string): Entry => ({ path, content: `#!/bin/sh\n${text}\n`, mode: 0o755 });

const base = (): Entry[] => [
  ...['usr', 'usr/bin', 'etc', 'opt', 'home'].map((path) => ({ path, type: 5 })),
  { path: 'bin', type: 2, target: 'usr/bin' },
  { path: 'usr/bin/busybox', content: readFileSync('/bin/busybox'), mode: 0o755 },
  ...APPLETS.map((name) => ({ path: `usr/bin/${name}`, type: 2, target: 'busybox' })),
  { path: 'etc/passwd', content: 'root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh' },
  { path: 'etc/group', content: 'root:x:0:\nada:x:1000:\n' },
  { path: 'home/ada', type: 5, owner: 1000, mode: 0o700 },
  { path: 'home/ada/notes', content: 'hers', owner: 1000 },
];

export function tarOf(entries: Entry[]): Buffer {
  const blocks = entries.flatMap(
    ({ path, content = '', type = 0, target = '', mode = type === 5 ? 0o755 : 0o644, owner = 0 }) => {
      const [header, body] = [Buffer.alloc(512), Buffer.from(content)];
      const octal = (value: number, digits: number) => value.toString(8).padStart(digits, '0');
      const fields = {
        0: path,
        100: octal(mode, 7),
        108: octal(owner, 7),
        116: octal(owner, 7),
        124: octal(body.length, 11),
      };
      const more = {
        136: octal(1e9, 11),
        148: ' '.repeat(8),
        156: String(type),
        157: target,
        257: 'ustar\u000000',
        329: '0000001',
        337: '0000003',
      };
      for (const [at, text] of Object.entries({ ...fields, ...more })) header.write(text, Number(at));
      header.write(
        `${octal(
          header.reduce((sum, byte) => sum + byte),
          6,
        )}\0`,
        148,
      );
      return [header, body, Buffer.alloc(-body.length & 511)];
    },
  );
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

/** Writes an OCI layout, in place of any that is there. */
export function writeImage(
  layout: string,
  { layers = [], env, architecture, describe, describeConfig }: ImageSpec = {},
) {
  const blobs = join(layout, 'blobs/sha256');
  mkdirSync(blobs, { recursive: true });
  const digestOf = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
  function store(kind: string, bytes: Buffer) {
    writeFileSync(join(blobs, digestOf(bytes)), bytes);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: `sha256:${digestOf(bytes)}`, size: bytes.length };
  }
  const json = (value: object) => Buffer.from(JSON.stringify(value));
  const tars = [base(), ...layers].map(tarOf);
  const rootfs = { type: 'layers', diff_ids: tars.map((tar) => `sha256:${digestOf(tar)}`) };
  architecture ??= process.arch === 'x64' ? 'amd64' : process.arch;
  const config = store('config.v1+json', json({ architecture, os: 'linux', config: { Env: env }, rootfs }));
  const stored = tars.map((tar) => ({ ...store('layer.v1.tar+gzip', gzipSync(tar, { level: 1 })), ...describe }));
  const manifest = store(
    'manifest.v1+json',
    json({ schemaVersion: 2, config: { ...config, ...describeConfig }, layers: stored }),
  );
  const manifests = [{ ...manifest, annotations: { 'org.opencontainers.image.ref.name': 'latest' } }];
  writeFileSync(join(layout, 'index.json'), json({ schemaVersion: 2, manifests }));
  writeFileSync(join(layout, 'oci-layout'), json({ imageLayoutVersion: '1.0.0' }));
  const layerFiles = stored.map(({ digest }) => join(blobs, digest.slice(7)));
  return { source: `oci:${layout}:latest`, sha256: manifest.digest.slice(7), layout, layerFiles };
}
