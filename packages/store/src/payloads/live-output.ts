// A job's output while it runs. Its worker sends none until someone has asked for it.

import { setTimeout as delay } from 'node:timers/promises';
import { chunksOfResult, KIB, type OutputChunk, type StoredChunk, type StoredResult } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import type { StoreContext } from '../context.ts';
import type { Attempt } from '../jobs/attempts.ts';
import type { Reservation } from '../jobs/reservation.ts';
import { finishedChannel, outputChannel } from '../redis/pubsub.ts';
import { peek } from '../results/peek.ts';
import { lookUpAndExpire, pauseBeforeNextLook } from '../results/results.ts';

const READ_AT_ONCE = 16;
/** A chunk has up to 64 KiB. */
const PAGE_BYTES = READ_AT_ONCE * 64 * KIB;

/** For a reader that does not follow: how long the worker gets to send what it has kept. */
const FIRST_OUTPUT_MS = 300;

export type UnsentChunk = Omit<StoredChunk, 'attempt'>;

/** The chunks that stay in Redis once the new ones are added. `oldest` is 0 if none has been dropped. */
export interface KeptOutput {
  oldest: number;
  bytes: number;
}

export interface OutputReading {
  /** Saves a round trip, if known. */
  subject?: string;
  /** The last seq that has been read. */
  after?: number;
  /** False ends with what there is now. */
  follow?: boolean;
  signal?: AbortSignal;
  /** Each page is read only once there is room for it. */
  reservation?: Reservation;
  /** This process sweeps, so the reader need not end an overdue job itself. */
  isSwept?: boolean;
}

interface Page {
  chunks: StoredChunk[];
  isLast: boolean;
}

export async function appendOutput(
  { script }: StoreContext,
  { jobId, attemptId }: Attempt,
  chunks: UnsentChunk[],
  kept: KeptOutput,
): Promise<void> {
  const fields = chunks.flatMap(({ seq, stream, offset, data }) => [seq, stream, offset, data]);
  await script('appendOutput', jobId, attemptId, kept.oldest, kept.bytes, ...fields);
}

/** Ends when the job has, and all its output has been given, or quietly when the signal aborts. */
export async function* readOutput(
  context: StoreContext,
  id: string,
  reading: OutputReading = {},
): AsyncGenerator<OutputChunk, void> {
  const { pubsub, script } = context;
  const { follow = true, signal, reservation, isSwept } = reading;
  const subject = reading.subject ?? (await peek(context, id)).subject;
  let { after = 0 } = reading;

  async function nextPage(): Promise<Page> {
    await reservation?.reserve(PAGE_BYTES);
    if (signal?.aborted) return { chunks: [], isLast: true };
    const channels = [outputChannel(subject), finishedChannel(subject)];
    return pubsub.whileListening({ channels, topics: [id, `output ${id}`], signal }, readPage);
  }

  async function readPage(wait: (mostMs: number) => Promise<unknown>): Promise<Page> {
    // In this order: if the job had ended by the peek, the page cannot lack any of its output.
    const isNewWatcher = await script('watch', id);
    const { state, resultBytes } = await peek(context, id);
    const chunks = await chunksAfter(context, id, after);
    const isAll = chunks.length < READ_AT_ONCE;
    if (chunks.length > 0) return { chunks, isLast: isAll && (state === 'finished' || (!follow && !isNewWatcher)) };
    if (state === 'finished' && (await context.call((client) => client.exists(liveKey(context, id)))))
      return { chunks, isLast: true };

    if (state === 'finished') await reservation?.reserve(resultBytes);
    const look = state === 'finished' || !isSwept ? await lookUpAndExpire(context, id) : undefined;
    if (look?.status.state === 'finished') {
      // If it has ended since the peek, its last chunks are still to be read.
      return state === 'finished'
        ? { chunks: chunksFrom(look.status.result, after), isLast: true }
        : { chunks, isLast: false };
    }
    reservation?.resize(0);
    if (follow) await wait(pauseBeforeNextLook(look?.overdueInMs ?? Infinity));
    else if (isNewWatcher) await delay(FIRST_OUTPUT_MS);
    return { chunks, isLast: !follow && !isNewWatcher };
  }

  for (let isLast = false; !isLast; ) {
    const page = await (follow
      ? throughOutages(nextPage, `go on after chunk ${after} when it is back`, signal)
      : nextPage());
    // A chunk is held as bytes and as text.
    reservation?.resize(page.chunks.reduce((sum, { data }) => sum + 2 * data.length, 0));
    // Each is taken out, so that a reader that waits for its next page does not keep the last one alive.
    for (let chunk = page.chunks.shift(); chunk; chunk = page.chunks.shift()) {
      if (signal?.aborted) return;
      yield { ...chunk, text: chunk.data.toString(), missed: chunk.seq - after - 1 };
      after = chunk.seq;
    }
    isLast = page.isLast;
  }
}

/** For a finished job whose output is not kept chunk by chunk. */
function chunksFrom(result: StoredResult, after: number): StoredChunk[] {
  if (!result.evicted || after === 0) return chunksOfResult(result).filter(({ seq }) => seq > after);
  // The chunks that this reader had begun on have gone, and those of a result would be numbered otherwise.
  const { attempt, stdoutBytes: offset } = result;
  return [{ seq: after + 2, attempt, stream: 'stdout', offset, data: Buffer.alloc(0) }];
}

function liveKey({ prefix }: StoreContext, id: string): string {
  return `${prefix}live:${id}`;
}

async function chunksAfter(context: StoreContext, id: string, after: number): Promise<StoredChunk[]> {
  const entries = await context.call((client) =>
    client.xrangeBuffer(liveKey(context, id), `${after + 1}-0`, '+', 'COUNT', READ_AT_ONCE),
  );
  return entries.map(([entryId, [, attempt, , stream, , offset, , data = Buffer.alloc(0)]]) => ({
    seq: Number.parseInt(String(entryId), 10),
    attempt: Number(String(attempt)),
    stream: String(stream) === 'stderr' ? 'stderr' : 'stdout',
    offset: Number(String(offset)),
    data,
  }));
}
