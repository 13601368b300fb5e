// Node's HTTP parser reads up to 2 MB from a socket in one turn of the event loop, and calls into JavaScript for each
// chunk and request in it. A sender could stall the worker with tiny chunks on many connections, so reads are paced.

import { Duplex, type Writable } from 'node:stream';
import { KIB } from '@execfleet/protocol';
import { freeBuffersAfter, pacer } from '@execfleet/runtime';

const SLICE_BYTES = 16 * KIB;

/** How much of a download may wait at each stage. With less, it would take a turn of the event loop for each slice. */
export const BATCH_BYTES = 256 * KIB;

/** Each callback passes on one slice. All connections share this queue, so opening more of them gains no more time. */
const waiting = new Set<() => void>();
let isScheduled = false;

function enqueue(feed: () => void): void {
  waiting.add(feed);
  if (!isScheduled) setImmediate(serve);
  isScheduled = true;
}

async function serve(): Promise<void> {
  const pace = pacer();
  for (const feed of waiting) {
    waiting.delete(feed);
    feed();
    // Streams defer some of their work to the next tick, and the pacer must count that time too.
    await new Promise((resolve) => process.nextTick(resolve));
    if (pace.isDue()) await pace.pause();
  }
  isScheduled = false;
}

/**
 * Wraps a socket so that a parser reads it a slice at a time. Buffered data can still be read after the socket has
 * closed.
 */
export function pacedSocket(socket: Duplex): Duplex {
  let isWanted = false;
  const inner = new Duplex({
    read() {
      isWanted = true;
      enqueue(feed);
    },
    writev: (chunks, done) => writeTogether(socket, chunks, done),
    final: (done) => void socket.end(() => done()),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });

  function feed(): void {
    if (!isWanted || inner.destroyed) return;
    const slice = socket.read(Math.min(socket.readableLength, SLICE_BYTES));
    if (slice || socket.readableEnded) {
      isWanted = false;
      inner.push(slice);
      freeBuffersAfter(slice?.length ?? 0);
    } else if (socket.destroyed) inner.destroy(socket.errored ?? undefined);
  }

  for (const event of ['readable', 'end', 'error', 'close']) socket.on(event, () => enqueue(feed));
  return Object.assign(inner, { destroySoon }).on('error', () => {});
}

/** In one system call, without a copy, and with no empty write. */
export function writeTogether(to: Writable, chunks: { chunk: Buffer }[], done: (error?: Error | null) => void): void {
  const pieces = chunks.map(({ chunk }) => chunk).filter(({ length }) => length > 0);
  const last = pieces.pop();
  if (!last) {
    done();
    return;
  }
  to.cork();
  for (const piece of pieces) to.write(piece);
  to.write(last, done);
  to.uncork();
}

/** Node's HTTP server calls this method of a socket after a connection's last response. */
export function destroySoon(this: Duplex): void {
  this.end(() => this.destroy());
}
