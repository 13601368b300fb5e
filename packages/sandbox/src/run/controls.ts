import { signalNumber, type TerminalSize } from '@execfleet/protocol';
import type { JobProcess } from '../launcher/job-process.ts';
import { CONTROL, type Step } from '../launcher/wire.ts';

const CTRL_D = 4;
const LINE_ENDS = [0x0a, 0x0d, CTRL_D];

/** What can be done to a job while it runs. None of it fails, and none of it does anything once the job has ended. */
export interface JobControls {
  /** One at a time. Resolves once the bytes are written, or to false if the job no longer reads. */
  write(data: Buffer): Promise<boolean>;
  /** Call this after the last write has resolved. */
  endInput(): Promise<unknown>;
  signal(name: string): void;
  /** Ends all of its processes, as a cancel does. */
  stop(): void;
  resize(size: TerminalSize): void;
  /** While a job's output is held, the job waits once its pipe or socket is full. */
  holdOutput(isHeld: boolean): void;
}

export function controlsOf(process: JobProcess, hasTerminal: boolean): JobControls {
  const adjust = (step: Step): void => process.tell(CONTROL.adjust, [step]);
  let isInLine = false;
  function write(data: Buffer): Promise<boolean> {
    if (data.length > 0) isInLine = !LINE_ENDS.includes(data.at(-1) ?? 0);
    return process.ask(CONTROL.input, data).then(
      (reply) => reply.readUInt32LE(0) === 0,
      () => false,
    );
  }
  return {
    write,
    // In the middle of a line, the first Ctrl-D only passes that much on.
    endInput: async () => (hasTerminal ? write(Buffer.alloc(isInLine ? 2 : 1, CTRL_D)) : adjust(['end-input'])),
    signal: (name) => adjust(['signal', signalNumber(name)]),
    stop: () => process.stop(),
    resize: ({ cols, rows }) => adjust(['resize', cols, rows]),
    holdOutput: (isHeld) => adjust(['hold', isHeld ? 1 : 0]),
  };
}
