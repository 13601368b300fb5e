// One run of code as lines of JSON. What waits here for the rest of its record, or for the client, is paid for.
import type { Execution } from '@execfleet/dialects/e2b';
import { ExecfleetError, formatBytes, KIB, NOTEBOOK_BOUNDS, type OutputChunk } from '@execfleet/protocol';
import type { Share } from '../../limits/budget.ts';

/** Less than `free` is not counted, so that small results pass while large ones fill the budget. */
const HELD_BYTES = { free: 256 * KIB, most: 2 * NOTEBOOK_BOUNDS.recordBytes };
/** Redis keeps little output, so the next record must be read while the client takes a large one. */
const READ_AHEAD = 8;

export async function* executionLines(
  execution: Execution,
  chunks: AsyncIterable<OutputChunk>,
  room: Share,
): AsyncGenerator<Buffer, void> {
  let unsentBytes = 0;
  const heldBytes = (): number => execution.heldBytes + unsentBytes;

  async function* read(): AsyncGenerator<Buffer, void> {
    for await (const chunk of chunks) {
      const lines = Buffer.concat([...execution.add(chunk)]);
      unsentBytes += lines.length;
      await payFor(heldBytes(), room);
      if (lines.length > 0) yield lines;
    }
  }

  for await (const lines of readAhead(read())) {
    yield lines;
    unsentBytes -= lines.length;
    room.resize(heldBytes() > HELD_BYTES.free ? heldBytes() : 0);
  }
}

/** It does not wait for room, since the code's output does not wait either. */
async function payFor(bytes: number, room: Share): Promise<void> {
  if (bytes <= HELD_BYTES.free) return room.resize(0);
  if (bytes <= HELD_BYTES.most && (await room.reserveWithin(bytes, 0))) return;
  // The lines before the error are still held, until the client has taken them.
  room.resize(bytes);
  const problem = `the gateway has no room for ${formatBytes(bytes)} of results on their way at once`;
  throw new ExecfleetError('too_large', `${problem}; display fewer at a time, or write them to files`);
}

async function* readAhead<Item>(items: AsyncGenerator<Item, void>): AsyncGenerator<Item, void> {
  function ask(): Promise<IteratorResult<Item, void>> {
    const next = items.next();
    // A failure is thrown in its turn, after the items before it.
    next.catch(() => {});
    return next;
  }
  const asked = Array.from({ length: READ_AHEAD }, ask);
  try {
    for (let next = await asked.shift(); next && !next.done; next = await asked.shift()) {
      asked.push(ask());
      yield next.value;
    }
  } finally {
    // This waits behind the reads that were asked for, which end only with the job or the request.
    items.return().catch(() => {});
  }
}
