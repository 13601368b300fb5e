// A TCP connection into a session is a job. What is written is its live input, and what is read is its live output.
import { Duplex } from 'node:stream';
import { ExecfleetError, INPUT_BOUNDS, isExecfleetError } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { errorOf } from '../client/files.ts';
import { inputMethodsOf } from '../client/live-input.ts';
import type { Accepted } from '../transport/transport.ts';

/** The worker hears how much has been read in steps of this size, and at this interval to show that the reader is there. */
const REPORTED_BYTES = INPUT_BOUNDS.windowBytes / 4;
const REPORT_EVERY_MS = INPUT_BOUNDS.silenceMs / 4;

export function openConnection(submit: (signal: AbortSignal) => Promise<Accepted>, signal?: AbortSignal): Duplex {
  const closing = new AbortController();
  const submitted = submit(closing.signal);
  const input = submitted.then(inputMethodsOf);
  const pieces = readPieces(submitted, closing.signal);
  let hasEnded = false;

  // The server may have answered and closed already. The reader learns that, and must get the answer first.
  const settle = (work: Promise<unknown>, done: (error?: Error) => void): void =>
    void work.then(
      () => done(),
      (error: Error) => done(isExecfleetError(error, 'input_closed') ? undefined : error),
    );

  const connection: Duplex = new Duplex({
    signal,
    writableHighWaterMark: INPUT_BOUNDS.messageBytes,
    writev(chunks, done) {
      if (connection.readableEnded)
        return done(new ExecfleetError('input_closed', 'the server has closed the connection'));
      settle(
        input.then(({ write }) => write(Buffer.concat(chunks.map(({ chunk }) => chunk)))),
        done,
      );
    },
    final: (done) =>
      settle(
        input.then(({ endStdin }) => endStdin()),
        done,
      ),
    read() {
      pieces.next().then(
        ({ value, done }) => {
          hasEnded = done === true;
          connection.push(value ?? null);
        },
        (error: Error) => connection.destroy(error),
      );
    },
    destroy(error, done) {
      closing.abort();
      clearInterval(reporting);
      if (!hasEnded) submitted.then((job) => job.requestCancel()).catch(() => {});
      done(error);
    },
  });
  // A reader that is slow is still there.
  const reporting = setInterval(
    () => hasEnded || submitted.then((job) => report(job, 0)).catch(() => {}),
    REPORT_EVERY_MS,
  ).unref();
  input.catch((error: Error) => connection.destroy(error));
  return connection;
}

async function* readPieces(submitted: Promise<Accepted>, signal: AbortSignal): AsyncGenerator<Buffer, undefined> {
  const job = await submitted;
  let [read, reported] = [0, 0];
  for await (const { data, offset } of job.output({ signal })) {
    if (offset !== read) throw bytesLost();
    read += data.length;
    if (data.length > 0) yield data;
    if (read - reported < REPORTED_BYTES) continue;
    reported = read;
    void report(job, read);
  }
  const result = await job.result(signal);
  if (result.outcome !== 'exited') throw errorOf(result);
  if (result.stdoutBytes !== read) throw bytesLost();
}

async function report(job: Accepted, read: number): Promise<void> {
  await throughOutages(() => job.sendInput({ read }), 'the connection has stalled').catch(() => {});
}

function bytesLost(): ExecfleetError {
  return new ExecfleetError('unavailable', 'the connection has lost some of what the server sent; make a new one');
}
