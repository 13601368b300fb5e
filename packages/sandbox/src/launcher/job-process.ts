import { compiledIfHot, type OutputStream } from '@execfleet/protocol';
import type { Launcher } from './process.ts';
import { type Report, reportSchema } from './report.ts';
import { CONTROL, EVENT, frameReader, type Header, type Step, WHOLE_SANDBOX } from './wire.ts';

export interface OutputHandlers extends Record<OutputStream, (piece: Buffer) => void> {
  /** Only for a plain job whose stdin is open. */
  stdoutEnd?(): void;
}

/** Far above any true reply. The other processes of a session could interfere with the one that answers. */
const MAX_REPLY_BYTES = 1024 * 1024;

/** A request was not answered, because the process that it was for has ended. */
export class ProcessEnded extends Error {}

/** The worker's end of one job in a launcher: its requests, its output and its report. */
export class JobProcess {
  readonly id: number;
  /** Rejects if the launcher fails first, or the process could not be confined. */
  readonly reported: Promise<Report>;
  readonly #launcher: Launcher;
  readonly #pending: PendingRequests;
  #output: OutputHandlers | undefined;
  #fault: Error | undefined;
  #hasEnded = false;
  #settle: { resolve(report: Report): void; reject(error: Error): void } | undefined;
  readonly #readReplies = replyReader(
    (request, body) => this.#pending.answer(request, body, this.id),
    () => this.stop(),
  );

  constructor(id: number, launcher: Launcher, pending: PendingRequests) {
    this.id = id;
    this.#launcher = launcher;
    this.#pending = pending;
    this.reported = new Promise((resolve, reject) => {
      this.#settle = { resolve, reject };
    });
    this.reported.catch(() => {});
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Resolves to the reply, with its errno at the start. A plain job's init answers after the report too. */
  ask(type: number, body: Step[] | Buffer): Promise<Buffer> {
    const outlivesReport = this.id === WHOLE_SANDBOX && (type === CONTROL.request || type === CONTROL.data);
    if (this.#fault || (this.#hasEnded && !outlivesReport)) return Promise.reject(this.#fault ?? new ProcessEnded());
    return this.#pending.add(this.id, (request) => this.#launcher.send(type, body, this.id, request));
  }

  /** Does nothing once the job has ended, when the launcher may be building its next sandbox. */
  tell(type: number, body: Step[] | Buffer = []): void {
    if (!this.#hasEnded) this.#launcher.send(type, body, this.id);
  }

  stop(): void {
    this.tell(CONTROL.stop);
  }

  /** From now on its stdout is the job's output. Until then a session's process writes its replies there. */
  sendOutputTo(output: OutputHandlers): void {
    this.#output = output;
  }

  receive({ type }: Header, body: Buffer): void {
    if (type === EVENT.stdout) (this.#output?.stdout ?? this.#readReplies)(body);
    else if (type === EVENT.stderr) this.#output?.stderr(body);
    else if (type === EVENT.stdoutEnd) this.#output?.stdoutEnd?.();
    else if (type === EVENT.fault) this.#fault = new Error(String(body).trim());
    else this.end(this.#fault ?? compiledIfHot(reportSchema).parse(JSON.parse(String(body))));
  }

  end(how: Report | Error): void {
    this.#hasEnded = true;
    if (how instanceof Error) {
      this.#fault = how;
      this.#settle?.reject(how);
    } else this.#settle?.resolve(how);
    this.#pending.failAll(this.id, this.#fault);
  }
}

/** The requests that one launcher has yet to answer. An id is never used twice in a row, so a late reply finds none. */
export class PendingRequests {
  readonly #waiting = new Map<number, { process: number; resolve(body: Buffer): void; reject(error: Error): void }>();
  #last = 0;

  add(process: number, send: (request: number) => void): Promise<Buffer> {
    this.#last = (this.#last % 0xffff_ffff) + 1;
    const request = this.#last;
    send(request);
    return new Promise((resolve, reject) => this.#waiting.set(request, { process, resolve, reject }));
  }

  /** With `from`, only a request that was for that process is answered. */
  answer(request: number, body: Buffer, from?: number): void {
    const waiting = this.#waiting.get(request);
    if (!waiting || waiting.process !== (from ?? waiting.process)) return;
    this.#waiting.delete(request);
    waiting.resolve(body);
  }

  failAll(process: number, error: Error | undefined): void {
    for (const [request, waiting] of this.#waiting)
      if (waiting.process === process && this.#waiting.delete(request)) waiting.reject(error ?? new ProcessEnded());
  }
}

function replyReader(answer: (request: number, body: Buffer) => void, onNonsense: () => void): (chunk: Buffer) => void {
  const pieces: Buffer[] = [];
  let bytes = 0;
  return frameReader(({ request }, piece, last) => {
    bytes += piece.length;
    if (bytes > MAX_REPLY_BYTES) return onNonsense();
    pieces.push(piece);
    if (!last) return;
    bytes = 0;
    answer(request, Buffer.concat(pieces.splice(0)));
  });
}
