import { canonicalJson, digestIn, KIB, sha256 } from '@execfleet/protocol';
import type { BlobWriter } from '../blob-writer.ts';
import type { Bytes } from '../blobs.ts';
import {
  PACKED_FILE_BYTES,
  TREE_BOUNDS,
  type TreeEntry,
  type TreeFile,
  TreeTotals,
  treeTooLarge,
  type WorkspaceState,
} from './format.ts';

/** On average. Each listing ends with a pack, because the one number divides the other. */
const ENTRIES_PER = { pack: 32, listing: 512 };
const MAX_PACK_BYTES = 512 * KIB;
/** Escapes can make text six times longer in JSON. */
const MAX_LISTING_TEXT = 192 * KIB;

export interface StoredTree {
  tree: string;
  entries: number;
  bytes: number;
}

/** Takes each directory before what is in it, and the names in one directory in the order of `byName`. */
export class TreeWriter {
  readonly #writer: BlobWriter;
  readonly #totals = new TreeTotals();
  readonly #listings: string[] = [];
  #listing = { entries: [] as TreeEntry[], text: 0 };
  #pack = { files: [] as [TreeFile, offset: number][], pieces: [] as Buffer[], bytes: 0 };

  constructor(writer: BlobWriter) {
    this.#writer = writer;
  }

  /** `facts` is called once the file has been read. A small file is read once, and a large one perhaps twice. */
  async addFile(
    expectedBytes: number,
    read: () => Bytes,
    facts: () => Omit<TreeFile, 'type' | 'bytes' | 'sha256' | 'pack'>,
  ): Promise<void> {
    if (expectedBytes > PACKED_FILE_BYTES) {
      const { ref, bytes } = await this.#writer.addFrom(read);
      return this.add({ ...facts(), type: 'file', bytes, sha256: digestIn(ref) });
    }
    const pieces: Buffer[] = [];
    for await (const piece of read()) pieces.push(piece);
    const data = Buffer.concat(pieces);
    // It has grown since its size was read.
    if (data.length > PACKED_FILE_BYTES) return this.addFile(data.length, () => [data], facts);
    const file: TreeFile = { ...facts(), type: 'file', bytes: data.length, sha256: sha256(data) };
    if (data.length > 0) {
      this.#pack.files.push([file, this.#pack.bytes]);
      this.#pack.pieces.push(data);
      this.#pack.bytes += data.length;
    }
    return this.add(file);
  }

  async add(entry: TreeEntry): Promise<void> {
    this.#totals.add(entry);
    const listing = this.#listing;
    listing.entries.push(entry);
    listing.text += entry.path.length + (entry.type === 'link' ? entry.target.length : 0);
    const cut = Number.parseInt(sha256(entry.path).slice(0, 4), 16);
    const isFull = listing.entries.length === TREE_BOUNDS.listingEntries || listing.text > MAX_LISTING_TEXT;
    if (isFull || cut % ENTRIES_PER.listing === 0) await this.#endListing();
    else if (cut % ENTRIES_PER.pack === 0 || this.#pack.bytes > MAX_PACK_BYTES) await this.#endPack();
  }

  async end(workspace?: WorkspaceState): Promise<StoredTree> {
    await this.#endListing();
    const { entries, bytes } = this.#totals;
    const root = canonicalJson({ v: 1, entries, bytes, listings: this.#listings, workspace });
    const tree = await this.#writer.add(Buffer.from(root));
    await this.#writer.flush();
    await this.#writer.blobs.commitTree(tree);
    return { tree, entries, bytes };
  }

  async #endPack(): Promise<void> {
    const { files, pieces } = this.#pack;
    if (files.length === 0) return;
    this.#pack = { files: [], pieces: [], bytes: 0 };
    const ref = await this.#writer.add(Buffer.concat(pieces));
    for (const [file, offset] of files) file.pack = [ref, offset];
  }

  async #endListing(): Promise<void> {
    await this.#endPack();
    const { entries } = this.#listing;
    if (entries.length === 0) return;
    this.#listing = { entries: [], text: 0 };
    if (this.#listings.length === TREE_BOUNDS.listings) throw treeTooLarge(`${TREE_BOUNDS.listings} listings`);
    this.#listings.push(await this.#writer.add(Buffer.from(canonicalJson(entries))));
  }
}
