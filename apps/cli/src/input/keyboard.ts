// Passes this process's stdin on to a running job, and for a terminal also the size of the window.
import { spawnSync } from 'node:child_process';
import { isExecfleetError, type TerminalSize } from '@execfleet/protocol';
import type { JobHandle } from '@execfleet/sdk';

const [ENTER, TILDE, DOT] = [0x0d, 0x7e, 0x2e];

/** Undoes what a full-screen program sets: the other screen, a hidden cursor, mouse reports, pasting, keys and colours. */
const PLAIN_MODES = '\x1b7\x1b[?1049l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[0m';

export interface Keyboard {
  /** Resolves if the user types Enter and then ~. in a terminal. */
  escaped: Promise<void>;
  /** Rejects if input cannot be passed on while the job runs. */
  failed: Promise<never>;
  /** Gives the terminal its settings back. */
  stop(): void;
}

export function ownTerminalSize(): TerminalSize {
  const { columns, rows } = process.stdout.isTTY ? process.stdout : process.stderr;
  return { cols: columns || 80, rows: rows || 24 };
}

export function passInputOn(job: JobHandle, hasTerminal: boolean): Keyboard {
  const { stdin, stdout } = process;
  const isRaw = hasTerminal && stdin.isTTY;
  let [onEscape, fail] = [(): void => {}, (_: unknown): void => {}];
  const escaped = new Promise<void>((resolve) => {
    onEscape = resolve;
  });
  const failed = new Promise<never>((_, reject) => {
    fail = reject;
  });
  failed.catch(() => {});
  // A job that has ended without reading all its input has done nothing wrong.
  const onError = (error: unknown): void =>
    isExecfleetError(error, 'input_closed') ? void stdin.pause() : fail(error);
  const withoutEscapes = isRaw ? escapeFilter(onEscape) : (keys: Buffer) => keys;

  function onData(keys: Buffer): void {
    // The keyboard is read on, or ~. could not end a job that takes no input.
    if (!isRaw) stdin.pause();
    job.write(withoutEscapes(keys)).then(() => isStopped || stdin.resume(), onError);
  }
  const onEnd = (): void => void job.endStdin().catch(onError);
  const onResize = (): void => void job.resize(ownTerminalSize()).catch(onError);

  let isStopped = false;
  if (isRaw) {
    stdin.setRawMode(true);
    // Node's raw mode still adds a carriage return to each line feed, which would upset a full-screen program.
    spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  }
  stdin.on('data', onData).on('end', onEnd).on('error', onEnd);
  if (hasTerminal) stdout.on('resize', onResize);
  return {
    escaped,
    failed,
    stop() {
      isStopped = true;
      stdout.off('resize', onResize);
      if (isRaw && stdout.isTTY) stdout.write(PLAIN_MODES);
      if (isRaw) stdin.setRawMode(false);
      stdin.off('data', onData).off('end', onEnd).destroy();
    },
  };
}

/** As in ssh, a tilde is special only at the start of a line, where two of them send one. */
function escapeFilter(onEscape: () => void): (keys: Buffer) => Buffer {
  let state: 'start' | 'tilde' | 'text' = 'start';
  return (keys) => {
    const passed: number[] = [];
    for (const key of keys) {
      if (state === 'tilde' && key === DOT) {
        onEscape();
        break;
      }
      if (state === 'tilde' && key !== TILDE) passed.push(TILDE);
      state = state === 'start' && key === TILDE ? 'tilde' : key === ENTER ? 'start' : 'text';
      if (state !== 'tilde') passed.push(key);
    }
    return Buffer.from(passed);
  };
}
