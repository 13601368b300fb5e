// Asking for one small file at a time would spend most of the time waiting for the launcher.
import { PACKED_FILE_BYTES } from '@execfleet/blobs';
import type { FileTransfer } from '../file-transfer.ts';
import type { Match } from './search.ts';

const ENTRIES_AT_ONCE = 64;

/** Gives each entry, with its content if it is a small file that could be read. The caller may use the transfer between two. */
export async function* readAhead(
  transfer: FileTransfer,
  entries: AsyncIterable<Match>,
): AsyncGenerator<[found: Match, content: Buffer | undefined], void> {
  const batch: Match[] = [];
  const readBatch = () =>
    Promise.all(
      batch
        .splice(0)
        .map(async (found): Promise<[Match, Buffer | undefined]> => [found, await contentOf(transfer, found)]),
    );
  for await (const found of entries) if (batch.push(found) === ENTRIES_AT_ONCE) yield* await readBatch();
  yield* await readBatch();
}

async function contentOf(transfer: FileTransfer, { type, fault, bytes, path }: Match): Promise<Buffer | undefined> {
  if (type !== 'file' || fault || bytes > PACKED_FILE_BYTES) return undefined;
  try {
    const [opened, content] = await Promise.all([transfer.open(path), transfer.read()]);
    return opened.type === 'file' && content.length === bytes ? content : undefined;
  } catch {
    // The caller meets the same fault when it opens the file itself.
    return undefined;
  }
}
