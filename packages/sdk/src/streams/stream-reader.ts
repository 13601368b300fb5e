import { type Archive, oldestIn, readEvent } from '@execfleet/audit';
import { behindRetention, isExecfleetError, type Start, type StreamName } from '@execfleet/protocol';
import type { Store, StoredEntry } from '@execfleet/store';

/** As a seq, this means the oldest entry that Redis has at the time of the read. */
export const OLDEST = 0;

export interface StreamPage {
  entries: StoredEntry[];
  next: number;
  /** The newest seq, as Redis last said. */
  last: number;
}

export interface StreamSources {
  store: Store;
  archive(): Promise<Archive>;
}

/** The first audit event that retention has left. If the archive is out of reach, reading from there will say so. */
export async function oldestEventOf({ store, archive }: StreamSources): Promise<number> {
  const { auditSeq: trimmed } = await store.trimming();
  return trimmed === 0 ? 1 : Math.min(await archive().then(oldestIn, () => 1), trimmed + 1);
}

/** Reads one stream without gaps: from Redis, and from the archive for entries that Redis no longer has. */
export class StreamReader {
  readonly stream: StreamName;
  readonly #sources: StreamSources;
  readonly #redisReader: ReturnType<Store['reader']>;
  readonly #showHoles: boolean;
  #archive: Archive | undefined;
  #live = { from: 0, last: 0 };

  /**
   * With `showHoles`, entries that vanished from Redis without the notary trimming them are left out instead of being
   * read from the archive, so that a verifier notices the loss.
   */
  constructor(sources: StreamSources, stream: StreamName, showHoles = false) {
    this.stream = stream;
    this.#sources = sources;
    this.#redisReader = sources.store.reader(stream);
    this.#showHoles = showHoles;
  }

  async seqFor({ from, since }: Start): Promise<number> {
    if (from !== undefined) return Math.max(from, 1);
    if (since !== undefined) return this.#seqAt(since);
    return this.stream === 'audit' ? oldestEventOf(this.#sources) : OLDEST;
  }

  async read(wanted: number, options?: { wait?: boolean; count?: number }): Promise<StreamPage> {
    if (wanted !== OLDEST && wanted < this.#live.from) return this.#readArchived(wanted);
    const { entries, last } = await this.#redisReader.read(wanted, options);
    const first = entries[0]?.seq ?? Math.max(last + 1, wanted);
    this.#live = { from: first, last };
    if (wanted !== OLDEST && first > wanted) return this.#readArchived(wanted);
    const unbroken = entries.filter(({ seq }, at) => seq === first + at);
    return { entries: unbroken, next: first + unbroken.length, last };
  }

  close(): void {
    this.#redisReader.close();
  }

  async #readArchived(from: number): Promise<StreamPage> {
    // An archive directory is read synchronously, so yield to the event loop between pages.
    await new Promise(setImmediate);
    const { from: live, last } = this.#live;
    const end = this.#showHoles ? Math.min(live, (await this.#sources.store.trimming()).auditSeq + 1) : live;
    if (from >= end) return { entries: [], next: live, last };
    const { entries, next } = await (await this.#findArchive(`seq ${from}`, live)).page(from);
    if (next <= from) throw behindRetention(this.stream, `seq ${from}`, live, 'the archive does not have it either');
    return { entries: entries.filter(({ seq }) => seq < end), next: Math.min(next, end), last };
  }

  async #findArchive(wanted: string, oldest: number): Promise<Archive> {
    if (this.stream === 'results')
      throw behindRetention('results', wanted, oldest, 'retention has dropped what came before');
    this.#archive ??= await this.#sources.archive().catch((error: unknown) => {
      throw isExecfleetError(error, 'not_found') ? behindRetention('audit', wanted, oldest, error.message) : error;
    });
    return this.#archive;
  }

  async #seqAt(time: string): Promise<number> {
    const probe = async (seq: number) => {
      const {
        entries: [entry],
        last,
      } = await this.#redisReader.read(seq, { count: 1 });
      return { seq: entry?.seq ?? last + 1, last, isEarlier: entry !== undefined && timeOf(entry) < time };
    };
    const oldest = await probe(OLDEST);
    if (!oldest.isEarlier) {
      const noneDroppedSince = async (): Promise<boolean> =>
        (await this.#sources.store.trimming()).resultMs < Date.parse(time);
      if (oldest.seq === 1 || (this.stream === 'results' && (await noneDroppedSince()))) return oldest.seq;
      return Math.min(await (await this.#findArchive(time, oldest.seq)).seqAt(time), oldest.seq);
    }
    let [low, high] = [oldest.seq + 1, oldest.last + 1];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if ((await probe(middle)).isEarlier) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

function timeOf({ time, json }: StoredEntry): string {
  return time ?? readEvent(json)?.time ?? '';
}
