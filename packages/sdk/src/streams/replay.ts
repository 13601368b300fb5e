import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises';
import { type Archive, oldestIn } from '@execfleet/audit';
import { ExecfleetError, type Page, type StreamName } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { type Filter, filterEntry } from './filter.ts';
import { OLDEST, StreamReader, type StreamSources } from './stream-reader.ts';

const ARCHIVE_POLL_MS = 250;

export interface ReplayOptions extends Filter {
  from?: number;
  after?: number;
  follow?: boolean;
  signal?: AbortSignal;
  /** See `StreamReader`. */
  showHoles?: boolean;
}

/** Without `follow`, it ends with what was the newest entry when it began. */
export async function* replay(
  sources: StreamSources,
  stream: StreamName,
  reading: ReplayOptions,
): AsyncGenerator<Page, void> {
  const { follow, signal, until, after } = reading;
  const reader = new StreamReader(sources, stream, reading.showHoles);
  try {
    let next = after === undefined ? await reader.seqFor(reading) : after + 1;
    let [newest, end, wait] = [after ?? 0, Infinity, false];
    while (!signal?.aborted) {
      const isPastUntil = until !== undefined && new Date().toISOString() >= until;
      const read = async () => (signal?.aborted ? undefined : reader.read(next, { wait }));
      const page = await (follow ? throughOutages(read, `go on from seq ${next} when it is back`) : read());
      if (!page) return;
      if (page.last < Math.min(newest, next - 1)) throw rolledBack(stream, page.last, next - 1);
      newest = Math.max(newest, page.last, page.entries.at(-1)?.seq ?? 0);
      if (!follow) end = Math.min(end, page.last + 1);

      const verdicts = page.entries.map((entry) => filterEntry(stream, entry, reading));
      end = Math.min(end, page.entries[verdicts.indexOf('end')]?.seq ?? end);
      const entries = page.entries.filter(({ seq }, at) => verdicts[at] === 'include' && seq < end);
      next = Math.max(next, Math.min(page.next, end));
      if (next !== OLDEST && next - 1 <= newest) yield { entries, next };
      wait = next > page.last;
      if (next >= end || (wait && isPastUntil)) return;
    }
  } finally {
    reader.close();
  }
}

/** Like `replay`, but reads only the archive, and so gives only sealed events. */
export async function* replayArchive(archive: Archive, reading: ReplayOptions): AsyncGenerator<Page, void> {
  const { from, since, follow, signal } = reading;
  for (
    let next = from ?? (await (since === undefined ? oldestIn(archive) : archive.seqAt(since)));
    !signal?.aborted;
  ) {
    const page = await archive.page(next);
    const verdicts = page.entries.map((entry) => filterEntry('audit', entry, reading));
    const end = verdicts.includes('end') ? verdicts.indexOf('end') : Infinity;
    yield { entries: page.entries.filter((_, at) => verdicts[at] === 'include' && at < end), next: page.next };
    if (end < Infinity || (page.next === next && !follow)) return;
    await (page.next === next ? delay(ARCHIVE_POLL_MS) : nextTurn());
    next = page.next;
  }
}

function rolledBack(stream: StreamName, last: number, read: number): ExecfleetError {
  const message = `Redis's ${stream} stream has been rolled back to seq ${last}, after this reader had reached ${read}`;
  return new ExecfleetError('unavailable', message, { lasting: true });
}
