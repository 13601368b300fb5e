import { messageOf, printable } from '@execfleet/protocol';
import { destination, type Logger, pino, stdTimeFunctions } from 'pino';

export type { Logger };

const REPEAT_AFTER_MS = 10_000;

/** Lines on stderr, written at once so that a crash loses none. */
export function createLogger(level: string, format: 'json' | 'text' = 'json'): Logger {
  const stderr = destination({ fd: 2, sync: true });
  const formatters = { level: (label: string) => ({ level: label }) };
  const stream = format === 'json' ? stderr : { write: (line: string) => stderr.write(asText(line)) };
  return pino({ level, timestamp: stdTimeFunctions.isoTime, formatters }, stream);
}

/** An outage gives the same error many times a second. */
export function sparingly(log: Logger, level: 'warn' | 'error', message: string): (error: unknown) => void {
  let last = { reason: '', at: -Infinity };
  return (error) => {
    const now = { reason: messageOf(error), at: performance.now() };
    if (now.reason === last.reason && now.at - last.at < REPEAT_AFTER_MS) return;
    last = now;
    log[level]({ reason: now.reason }, message);
  };
}

function asText(line: string): string {
  const { time, level, msg, pid: _, hostname: __, ...fields }: Record<string, unknown> = JSON.parse(line);
  const details = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `${printable([time, level, msg, ...details].join(' '))}\n`;
}
