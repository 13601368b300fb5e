import { type AuditEvent, isPlainObject, MIB } from '@execfleet/protocol';

export const LONGEST_EVENT_BYTES = 4 * MIB;

const SEQ_KEY = ',"seq":';

/**
 * Parses a line, or returns undefined if it is not an event. It avoids zod for speed, since every event passes through
 * here.
 */
export function readEvent(line: string): AuditEvent | undefined {
  if (line.length > LONGEST_EVENT_BYTES / 3 && Buffer.byteLength(line) > LONGEST_EVENT_BYTES) return undefined;
  let event: unknown;
  try {
    event = JSON.parse(line);
  } catch {
    return undefined;
  }
  if (!isPlainObject(event) || line.includes('\n') || line.includes('\r')) return undefined;
  const { v, seq, time, kind, jobId, payload } = event;
  const hasFields = typeof v === 'number' && typeof time === 'string' && typeof kind === 'string';
  const isEvent = hasFields && (jobId === null || typeof jobId === 'string') && isPlainObject(payload);
  return isEvent && seq === seqOf(line) ? (event as AuditEvent) : undefined;
}

/** Unwraps an `audit.salvaged` event to the original that it holds. Returns any other event unchanged. */
export function originalOf(event: AuditEvent): AuditEvent {
  const { text } = event.payload;
  const held = event.kind === 'audit.salvaged' && typeof text === 'string' ? readEvent(text) : undefined;
  return held?.jobId === event.jobId ? held : event;
}

/** Finds the seq without parsing, or NaN. In canonical order, no field after `seq` can contain another `seq` key. */
export function seqOf(line: string): number {
  const at = line.lastIndexOf(SEQ_KEY);
  return at < 0 ? Number.NaN : Number(line.slice(at + SEQ_KEY.length, line.indexOf(',', at + 1)));
}
