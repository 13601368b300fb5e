// Joins a screen to a job: its output comes as events, and keys go back as numbered messages.
import type { InputMessage } from '@execfleet/protocol';
import { fromBase64, toBase64 } from '@exodus/bytes/base64.js';
import type { Terminal } from '@xterm/xterm';
import { fetchJson, hasCode } from '../gateway/api.ts';
import { follow, type StreamState } from '../gateway/event-stream.ts';

const MESSAGE_BYTES = 64 * 1024;
const REDRAWN_LENGTH = 128 * 1024;
const RETRY_MS = 500;
/** Keys that arrived later than this would surprise whoever typed them. */
const PATIENCE_MS = 10_000;

type Content = string | Uint8Array;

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
  const type = (text: string): void => input.write(new TextEncoder().encode(text));
  screen.focus();
  // While earlier output is drawn only keys are sent, or the screen would answer old questions, such as its size.
  const keysAlone = screen.onKey(({ key }) => type(key));
  let after = isNew ? 0 : await drawEarlierOutput(screen, connection);
  keysAlone.dispose();

  const { cols, rows } = screen;
  // The kernel tells a program only of a size that has changed, which then draws its screen again.
  if (!isNew) input.resize({ cols, rows: rows + 1 });
  input.resize({ cols, rows });
  const listeners = [
    screen.onData(type),
    screen.onBinary((text) => input.write(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
    screen.onResize(input.resize),
  ];
  function onEvent(seq: number, data: string | undefined): Promise<void> {
    after = seq;
    return draw(screen, contentOf(data));
  }
  await follow({ path: () => `jobs/${job}/output?after=${after}`, onEvent, onState, signal });
  for (const listener of listeners) listener.dispose();
}

/** Draws only its end, since megabytes would take seconds. Resolves to the last chunk's seq. */
async function drawEarlierOutput(screen: Terminal, { job, signal, onState }: Connection): Promise<number> {
  const kept: Content[] = [];
  let [after, length] = [0, 0];
  await follow({
    path: () => `jobs/${job}/output?after=${after}&follow=false`,
    onEvent(seq, data) {
      const content = contentOf(data);
      kept.push(content);
      [after, length] = [seq, length + content.length];
      while (length - (kept[0]?.length ?? 0) >= REDRAWN_LENGTH) length -= kept.shift()?.length ?? 0;
    },
    onState: (state) => state instanceof Error && onState(state),
    signal,
  });
  if (!signal.aborted) await Promise.all(kept.map((content) => draw(screen, content)));
  return after;
}

function contentOf(data = '{}'): Content {
  const { text = '', base64 }: { text?: string; base64?: string } = JSON.parse(data);
  return base64 === undefined ? text : fromBase64(base64);
}

function draw(screen: Terminal, content: Content): Promise<void> {
  return new Promise((resolve) => screen.write(content, resolve));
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
