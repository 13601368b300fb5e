import { formatRoughBytes } from '@execfleet/protocol';
import type { Progress } from '@execfleet/sdk';
import { printMessage } from './terminal.ts';

const REDRAW_MS = 100;
/** Where stderr is a log, and a line cannot be drawn over. */
const LOG_EVERY_MS = 2000;

/** Shows the latest text that `work` has reported on stderr, until it ends. */
export async function withProgressLine<Value>(
  work: (report: (text: string) => void) => Promise<Value>,
): Promise<Value> {
  const { isTTY } = process.stderr;
  let [latest, shown] = ['', ''];
  function show(): void {
    if (latest === shown) return;
    shown = latest;
    if (isTTY) process.stderr.write(`\r\u001b[K${shown}`);
    else printMessage(shown);
  }
  const timer = setInterval(show, isTTY ? REDRAW_MS : LOG_EVERY_MS);
  try {
    return await work((text) => {
      latest = text;
    });
  } finally {
    clearInterval(timer);
    if (isTTY && shown) process.stderr.write('\r\u001b[K');
  }
}

export function describeSending({ bytes, transferredBytes }: Progress): string {
  return `read ${formatRoughBytes(bytes)}, sent ${formatRoughBytes(transferredBytes)}`;
}

export function describeReceiving({ bytes, transferredBytes }: Progress): string {
  return `received ${formatRoughBytes(transferredBytes)} of ${formatRoughBytes(bytes)}`;
}
