// A job handle's methods for live input. Each message is numbered, so one that is sent again is taken once.
import { randomUUID } from 'node:crypto';
import {
  ExecfleetError,
  INPUT_BOUNDS,
  type InputMessage,
  inputMessageSchema,
  isExecfleetError,
  parseOrThrow,
} from '@execfleet/protocol';
import { throughOutages, waitAtMost } from '@execfleet/runtime';
import type { Accepted } from '../transport/transport.ts';
import type { JobInputMethods } from './client.ts';

/** How long a signal waits for earlier writes, which the job may never read. */
const SIGNAL_PATIENCE_MS = 100;

export function inputMethodsOf(job: Accepted): JobInputMethods {
  let data: Writer | undefined;
  let others: Writer | undefined;
  /** The writes that have been made since the last message went out, which go together in the next. */
  let batch: { pieces: Buffer[]; bytes: number; sent: Promise<void> } | undefined;
  const dataWriter = (): Writer => (data ??= new Writer(job));

  function writePiece(piece: Buffer): Promise<void> {
    if (!batch || batch.bytes + piece.length > INPUT_BOUNDS.messageBytes) {
      const pieces: Buffer[] = [];
      const sent = dataWriter().send(() => {
        if (batch?.pieces === pieces) batch = undefined;
        return { base64: Buffer.concat(pieces).toString('base64') };
      });
      batch = { pieces, bytes: 0, sent };
    }
    batch.pieces.push(piece);
    batch.bytes += piece.length;
    return batch.sent;
  }

  /** A job that has ended needs neither a signal nor a size. */
  async function sendOther(written: InputMessage, what: string): Promise<void> {
    const message = parseOrThrow(inputMessageSchema, written, what);
    await waitAtMost(dataWriter().settled, SIGNAL_PATIENCE_MS);
    if (!others || others.hasFailed) others = new Writer(job);
    await others.send(() => message).catch(unlessEnded);
  }

  return {
    async write(written) {
      if (typeof written !== 'string' && !ArrayBuffer.isView(written))
        throw new ExecfleetError('invalid_args', 'what is written must be text or bytes');
      const bytes = Buffer.from(written);
      const sent: Promise<void>[] = [];
      for (let at = 0; at < bytes.length; at += INPUT_BOUNDS.messageBytes)
        sent.push(writePiece(bytes.subarray(at, at + INPUT_BOUNDS.messageBytes)));
      await Promise.all(sent);
    },
    endStdin() {
      batch = undefined;
      return dataWriter()
        .send(() => ({ end: true }))
        .catch(unlessEnded);
    },
    kill: (signal = 'SIGTERM') => sendOther({ signal }, 'the signal'),
    resize: (size) => sendOther({ resize: size }, 'the size'),
  };
}

function unlessEnded(error: unknown): void {
  if (!isExecfleetError(error, 'input_closed') || error.details.field) throw error;
}

/** Sends one message at a time. After a failure it sends no more, since the input would have a hole in it. */
class Writer {
  hasFailed = false;
  readonly #job: Accepted;
  readonly #writer = randomUUID();
  #seq = 0;
  #last: Promise<void> = Promise.resolve();

  constructor(job: Accepted) {
    this.#job = job;
  }

  get settled(): Promise<void> {
    return this.#last.catch(() => {});
  }

  /** `make` is called when the message's turn has come. */
  send(make: () => InputMessage): Promise<void> {
    this.#last = this.#last.then(() => {
      const message = { ...make(), writer: this.#writer, seq: ++this.#seq };
      return throughOutages(
        () => this.#job.sendInput(message),
        'the job may or may not have had the last of its input',
      );
    });
    this.#last.catch(() => {
      this.hasFailed = true;
    });
    return this.#last;
  }
}
