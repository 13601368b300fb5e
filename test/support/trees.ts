import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { SubjectBlobs } from '@execfleet/blobs';
import { noSuchBlob, sha256 } from '@execfleet/protocol';

/** A path that ends in a slash is a directory, and `{ link }` is a link. */
export function writeTree(directory: string, entries: Record<string, string | Buffer | { link: string }>): string {
  for (const [path, content] of Object.entries(entries)) {
    const local = join(directory, path);
    mkdirSync(path.endsWith('/') ? local : dirname(local), { recursive: true });
    if (path.endsWith('/')) continue;
    if (typeof content === 'object' && 'link' in content) symlinkSync(content.link, local);
    else writeFileSync(local, content);
  }
  return directory;
}

/** One line for each entry, with all that a tree keeps of it. Node sets times to the microsecond. */
export function describeTree(directory: string, prefix = ''): string[] {
  return readdirSync(join(directory, prefix))
    .sort()
    .flatMap((name) => {
      const [path, local] = [prefix + name, join(directory, prefix, name)];
      const status = lstatSync(local, { bigint: true });
      const line = `${path} ${status.mode.toString(8)} ${status.mtimeNs / 1000n}`;
      if (status.isDirectory()) return [line, ...describeTree(directory, `${path}/`)];
      return [`${line} ${status.isSymbolicLink() ? readlinkSync(local) : sha256(readFileSync(local))}`];
    });
}

/** For tests of what lies above the store. */
export function blobsInMemory(): SubjectBlobs & { stored: Map<string, Buffer>; reads: string[] } {
  const [stored, reads] = [new Map<string, Buffer>(), [] as string[]];
  return {
    ...{ stored, reads },
    missing: async (refs) => refs.filter((ref) => !stored.has(ref)),
    async write(ref, _, source) {
      const pieces: Buffer[] = [];
      for await (const piece of source) pieces.push(piece);
      stored.set(ref, Buffer.concat(pieces));
    },
    async *read(ref, onSize) {
      const data = stored.get(ref);
      if (!data) throw noSuchBlob({ ref });
      reads.push(ref);
      onSize?.(data.length);
      yield data;
    },
    release: async () => {},
    commitTree: async () => {},
    isTree: async () => true,
  };
}
