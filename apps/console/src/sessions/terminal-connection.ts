// Joins a screen to a job: its output comes as events, and keys go back as numbered messages.
import type { InputMessage } from '@execfleet/protocol';
import { toBase64 } from '@exodus/bytes/base64.js';
import type { Terminal } from '@xterm/xterm';
import { fetchJson, hasCode } from '../gateway/api.ts';
import { follow, type StreamState } from '../gateway/event-stream.ts';
import { contentOf, draw, drawEarlierOutput } from './terminal-output.ts';

const MESSAGE_BYTES = 64 * 1024;
/** A screen sends one whenever a program asks to hear of the focus, even if that was long ago. */
const FOCUS_REPORTS = ['\x1b[I', '\x1b[O'];
const RETRY_MS = 500;
/** Keys that arrived later than this would surprise whoever typed them. */
const PATIENCE_MS = 10_000;

interface Connection {
  job: string;
  isNew: boolean;
  token: string;
  signal: AbortSignal;
  onState(state: StreamState): void;
  /** Input has failed, or with undefined, works again. */
  onProblem(error: Error | undefined): void;
}

/** Resolves when the job ends, or the signal aborts. */
export async function connectTerminal(screen: Terminal, connection: Connection): Promise<void> {
  const { job, isNew, signal, onState } = connection;
  const input = inputTo(connection);
  let [after, isBehind] = [0, !isNew];
  function onData(text: string): void {
    if (!(isBehind && FOCUS_REPORTS.includes(text))) input.write(new TextEncoder().encode(text));
  }
  const listeners = [
    screen.onData(onData),
    screen.onBinary((text) => input.write(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
    screen.onResize(input.resize),
  ];
  screen.focus();
  if (isNew) input.resize(screen);

  function fallBehind(): void {
    isBehind = true;
  }
  document.addEventListener('visibilitychange', fallBehind, { signal });
  async function path(): Promise<string> {
    if (isBehind) {
      const last = await drawEarlierOutput(screen, job, after, signal);
      // The kernel tells a program only of a size that has changed, which then draws its screen again.
      if (last > after) input.resize({ cols: screen.cols, rows: screen.rows + 1 });
      input.resize(screen);
      [after, isBehind] = [last, document.hidden];
    }
    return `jobs/${job}/output?after=${after}`;
  }
  function onEvent(seq: number, data: string | undefined): Promise<void> {
    after = seq;
    return draw(screen, contentOf(data));
  }
  await follow({ path, onEvent, onState, signal });
  for (const listener of listeners) listener.dispose();
}

/** Sends one message at a time. What is typed meanwhile goes together in the next. */
function inputTo({ job, token, signal, onProblem }: Connection) {
  let queue: (number[] | Pick<InputMessage, 'resize'>)[] = [];
  let [writer, seq, isSending] = [newWriter(), 0, false];

  async function send(message: InputMessage): Promise<void> {
    const body = JSON.stringify({ ...message, writer, seq: ++seq });
    for (const deadline = performance.now() + PATIENCE_MS; ; ) {
      try {
        return await fetchJson(`jobs/${job}/input?waitForRoom=5`, { method: 'POST', body, token, signal });
      } catch (error) {
        if (!hasCode(error, 'unavailable', 'queue_full') || signal.aborted || performance.now() > deadline) throw error;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  async function flush(): Promise<void> {
    if (isSending) return;
    isSending = true;
    try {
      for (let next = queue.shift(); next; next = queue.shift()) {
        await send(Array.isArray(next) ? { base64: toBase64(Uint8Array.from(next)) } : next);
        onProblem(undefined);
      }
    } catch (error) {
      [queue, writer, seq] = [[], newWriter(), 0];
      if (error instanceof Error) onProblem(new Error(`${error.message}. What you typed last may not have arrived`));
    }
    isSending = false;
  }

  return {
    write(bytes: Uint8Array): void {
      for (const byte of bytes) {
        const last = queue.at(-1);
        if (Array.isArray(last) && last.length < MESSAGE_BYTES) last.push(byte);
        else queue.push([byte]);
      }
      void flush();
    },
    resize({ cols, rows }: { cols: number; rows: number }): void {
      queue.push({ resize: { cols, rows } });
      void flush();
    },
  };
}

/** Not `randomUUID`, which a page that is served without TLS does not have. */
function newWriter(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}
