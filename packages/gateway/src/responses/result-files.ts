// Adds a result's files to a response. They are streamed to the client one chunk at a time.
import {
  bytesOf,
  CHUNK_BYTES,
  hasAllContents,
  inTransferOrder,
  isExecfleetError,
  type StoredResult,
  withFilesEvicted,
} from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import { LazyText } from './json-pieces.ts';

const MAX_DAMAGED_JOBS = 1000;

export class ResultFiles {
  readonly #store: Store;
  /**
   * Jobs whose files were found altered or missing in the middle of a response, which then had to be aborted. Their
   * files are checked first from then on, so that a client that retries gets the reason.
   */
  readonly #damagedJobs = new Set<string>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** The result with the `base64` of each file, for `respondWithJson` to send. */
  async addTo(result: StoredResult): Promise<object> {
    if (hasAllContents(result) || bytesOf(result) <= CHUNK_BYTES) return this.#store.withContents(result);
    if (this.#damagedJobs.has(result.id) && !(await this.#areIntact(result))) return withFilesEvicted(result);
    const read = this.#store.filesReader(result);
    const files = inTransferOrder(result.files).map(([path, file]) => {
      const base64 = new LazyText(4 * Math.ceil(file.bytes / 3), () => this.#encode(result.id, read(path, file)));
      return [path, { ...file, base64 }] as const;
    });
    return { ...result, files: new Map(files) };
  }

  /** False if the files have been evicted. Throws `not_verified` if a file has been altered. */
  async #areIntact({ id, files }: StoredResult): Promise<boolean> {
    const read = this.#store.filesReader({ id, files });
    try {
      for (const [path, file] of inTransferOrder(files)) for await (const _ of read(path, file));
      return true;
    } catch (error) {
      if (isExecfleetError(error, 'evicted')) return false;
      throw error;
    }
  }

  async *#encode(id: string, pieces: AsyncIterable<Buffer>): AsyncGenerator<string, void> {
    let rest: Buffer = Buffer.alloc(0);
    try {
      for await (const piece of pieces) {
        const bytes = rest.length > 0 ? Buffer.concat([rest, piece]) : piece;
        const whole = bytes.length - (bytes.length % 3);
        rest = bytes.subarray(whole);
        yield bytes.toString('base64', 0, whole);
      }
    } catch (error) {
      if (this.#damagedJobs.size >= MAX_DAMAGED_JOBS) this.#damagedJobs.clear();
      if (isExecfleetError(error, 'not_verified', 'evicted', 'unavailable')) this.#damagedJobs.add(id);
      throw error;
    }
    yield rest.toString('base64');
  }
}
