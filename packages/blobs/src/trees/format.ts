// A tree is a root blob, which names listings, which name the blobs that hold the files. All three are cut where the
// paths say, and not at fixed counts, so a change to one file changes one blob of each kind.
import {
  blobRefSchema,
  ExecfleetError,
  fileTimeSchema,
  formatBytes,
  KIB,
  MIB,
  nameSchema,
  tagsSchema,
} from '@execfleet/protocol';
import { z } from 'zod';

export const TREE_BOUNDS = {
  entries: 1_000_000,
  /** Of one path, which must still fit the kernel's 4,095 bytes below the directory that holds the tree. */
  pathBytes: 3000,
  /** Of all paths and link targets. */
  textBytes: 64 * MIB,
  listings: 8192,
  listingEntries: 2048,
  /** Of a root, a listing or a pack. */
  partBytes: 2 * MIB,
};

/** Files up to this size share a blob, which is called a pack. */
export const PACKED_FILE_BYTES = 32 * KIB;

/** The least that an entry takes of a disk, and so of a quota. */
export const DISK_BLOCK_BYTES = 4 * KIB;

const hexSchema = z.string().regex(/^[\da-f]{64}$/);
const idSchema = z.int().min(0).max(65_535);

const common = {
  path: z.string(),
  mode: z.int().min(0).max(0o7777),
  modifiedAt: fileTimeSchema,
  /** Only in a snapshot: the user and group as a root job sees them, unless both are the job's own. */
  owner: z.tuple([idSchema, idSchema]).optional(),
};

const entrySchema = z.discriminatedUnion('type', [
  z.strictObject({
    ...common,
    type: z.literal('file'),
    bytes: z.int().min(0),
    sha256: hexSchema,
    /** Where a small file's bytes are. A large file is the blob of its own digest. */
    pack: z.tuple([blobRefSchema, z.int().min(0)]).optional(),
    masked: z.literal(true).optional(),
    /** Only in a snapshot: files with the same number were one file. */
    hardLink: z.int().min(0).optional(),
  }),
  // `opaque` and whiteouts are how an overlay records what was removed from an image.
  z.strictObject({ ...common, type: z.literal('directory'), opaque: z.literal(true).optional() }),
  z.strictObject({ ...common, type: z.literal('link'), target: z.string().min(1).max(4095) }),
  z.strictObject({ ...common, type: z.literal('whiteout') }),
]);

export const listingSchema = z.array(entrySchema).max(TREE_BOUNDS.listingEntries);

/** What a snapshot keeps besides the files of /workspace. */
const workspaceSchema = z.strictObject({
  name: z.string(),
  secrets: z.array(z.string()),
  /** Of the job that took it. Two snapshots of the same files with other tags thus stay apart. */
  tags: tagsSchema.optional(),
  changes: z
    .strictObject({
      tmp: blobRefSchema,
      /** Trees, by the digest of the image that each lies on. */
      layers: z.record(hexSchema, blobRefSchema),
      /** The digest that each image had, by its name. */
      images: z.array(z.tuple([nameSchema, hexSchema])),
    })
    .optional(),
});

export const rootSchema = z.strictObject({
  v: z.literal(1),
  entries: z.int().min(0).max(TREE_BOUNDS.entries),
  bytes: z.int().min(0),
  listings: z.array(blobRefSchema).max(TREE_BOUNDS.listings),
  workspace: workspaceSchema.optional(),
});

export type TreeEntry = z.infer<typeof entrySchema>;
export type TreeFile = Extract<TreeEntry, { type: 'file' }>;
export type TreeRoot = z.infer<typeof rootSchema>;
export type WorkspaceState = z.infer<typeof workspaceSchema>;

/** The other trees that a snapshot is made of. */
export function innerTreesOf({ workspace }: TreeRoot): string[] {
  return workspace?.changes ? [workspace.changes.tmp, ...Object.values(workspace.changes.layers)] : [];
}

export type TreeSize = Pick<TreeRoot, 'entries' | 'bytes'>;

export function sizeOfAll(trees: TreeSize[]): TreeSize {
  const sum = (of: keyof TreeSize): number => trees.reduce((total, tree) => total + tree[of], 0);
  return { entries: sum('entries'), bytes: sum('bytes') };
}

/** About how much of a disk the tree takes. */
export function diskBytesOf({ entries, bytes }: TreeSize): number {
  return bytes + entries * DISK_BLOCK_BYTES;
}

/** False only if the tree is sure not to fit, so that it can be refused before it is read. */
export function mayFit({ entries, bytes }: TreeSize, room: number, entryBytes = DISK_BLOCK_BYTES): boolean {
  return Math.max(bytes, entries * entryBytes) <= room;
}

/** Counts a tree's entries as they are written or read, and throws once they are past a limit. */
export class TreeTotals {
  entries = 0;
  bytes = 0;
  #textBytes = 0;

  add(entry: { path: string; bytes?: number; target?: string }): void {
    const pathBytes = Buffer.byteLength(entry.path);
    this.bytes += entry.bytes ?? 0;
    this.#textBytes += pathBytes + (entry.target?.length ?? 0);
    if (++this.entries > TREE_BOUNDS.entries) throw treeTooLarge(`${TREE_BOUNDS.entries} entries`);
    if (pathBytes > TREE_BOUNDS.pathBytes) throw treeTooLarge(`${TREE_BOUNDS.pathBytes} bytes in one path`);
    if (this.#textBytes > TREE_BOUNDS.textBytes) throw treeTooLarge(`${formatBytes(TREE_BOUNDS.textBytes)} of paths`);
  }
}

export function treeTooLarge(limit: string): ExecfleetError {
  return new ExecfleetError('too_large', `a tree may have at most ${limit}`, { tooLarge: true });
}
