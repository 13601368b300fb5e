import type { OutputChunk } from '@execfleet/sdk';
import { printMessage, resetColours, write, writeJobOutput } from './terminal.ts';

/**
 * Copies a job's output to this process's stdout and stderr, and reports gaps. Returns false if there were any.
 * `isTerminal` is for a job that the user has given this terminal to, whose escape sequences are passed on.
 */
export async function printOutput(
  chunks: AsyncIterable<OutputChunk>,
  fromStart = true,
  isTerminal = false,
): Promise<boolean> {
  let isComplete = true;
  const next: Partial<Record<OutputChunk['stream'], number>> = {};
  let latest: number | undefined;
  try {
    for await (const { stream, offset, data, attempt, missed } of chunks) {
      if (attempt !== latest && (latest !== undefined || fromStart)) Object.assign(next, { stdout: 0, stderr: 0 });
      if (attempt !== latest && latest !== undefined)
        printMessage(`the job was started again; this is attempt ${attempt}`);
      latest = attempt;
      const dropped = offset - (next[stream] ?? offset);
      if (dropped > 0) printMessage(`${dropped} bytes of ${stream} are missing here, as they were not kept`);
      else if (missed > 0) printMessage('some output is missing here, as it was not kept');
      isComplete &&= dropped <= 0 && missed === 0;
      next[stream] = offset + data.length;
      await (isTerminal ? write : writeJobOutput)(process[stream], data);
    }
  } finally {
    resetColours();
  }
  return isComplete;
}
