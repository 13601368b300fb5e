import { chunkEventOf, type OutputChunk, type Page, slicesOf } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { closeSignal } from '../http/close-signal.ts';
import { reportedErrorOf } from '../http/error-handler.ts';
import type { Share } from '../limits/budget.ts';
import { jsonPieces, PIECE_LENGTH } from './json-pieces.ts';
import { ResponseWriter } from './response-writer.ts';

const MIN_WRITE_LENGTH = 32 * 1024;

/** One or more whole events, in pieces that are made as they are sent. */
export type Events = Iterable<string>;

export async function* pageEvents(pages: AsyncIterable<Page>): AsyncGenerator<Events> {
  let position: number | undefined;
  function* eventsOf({ entries, next }: Page): Events {
    for (const { seq, json } of entries) {
      yield `id: ${seq}\ndata: `;
      for (const slice of slicesOf(json, PIECE_LENGTH)) yield slice.replace(/[\r\n]/g, ' ');
      yield '\n\n';
    }
    // Report the position even when events were filtered out. A reader that resumed from its last event would otherwise
    // go back over those, which may have been trimmed by then.
    if ((entries.at(-1)?.seq ?? position) !== next - 1) yield `event: position\nid: ${next - 1}\ndata: {}\n\n`;
    position = next - 1;
  }
  for await (const page of pages) yield eventsOf(page);
}

export async function* outputEvents(chunks: AsyncIterable<OutputChunk>): AsyncGenerator<Events> {
  function* eventOf(chunk: OutputChunk): Events {
    yield `id: ${chunk.seq}\ndata: `;
    for (const piece of jsonPieces(chunkEventOf(chunk))) yield String(piece);
    yield '\n\n';
  }
  for await (const chunk of chunks) yield eventOf(chunk);
}

/** Sends server-sent events. The last is `end` or `error`, so that a client can tell both from a lost connection. */
export async function sendEvents(
  context: GatewayContext,
  reply: FastifyReply,
  share: Share,
  batches: AsyncIterable<Events>,
  stopped: AbortSignal,
): Promise<void> {
  const writer = new ResponseWriter(context, reply, share);
  async function send(events: Events): Promise<void> {
    let text = '';
    for (const piece of events) {
      text += piece;
      if (text.length < MIN_WRITE_LENGTH) continue;
      await writer.write(text);
      text = '';
    }
    if (text) await writer.write(text);
    writer.keepAlive(':\n\n', context.heartbeatMs);
  }

  let last = 'event: end\ndata: {}\n\n';
  try {
    writer.beginUnbuffered('text/event-stream');
    await send([]);
    for await (const events of batches) await send(events);
    stopped.throwIfAborted();
  } catch (caught) {
    const error = reportedErrorOf(stopped.aborted ? stopped.reason : caught, reply.log);
    last = `event: error\ndata: ${JSON.stringify({ error })}\n\n`;
  }
  share.resize(0);
  await writer.write(last).catch((error: unknown) => closeSignal(reply).aborted || Promise.reject(error));
  writer.end();
}
