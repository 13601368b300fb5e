import { type AuditEvent, isPlainObject, MIB } from '@execfleet/protocol';

export const LONGEST_EVENT_BYTES = 4 * MIB;

const SEQ_KEY = ',"seq":';

/** The event, if the line is one. Checked by hand, since every event of a log passes through here. */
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

/** For one that was salvaged after a break, the event that it holds. */
export function originalOf(event: AuditEvent): AuditEvent {
  const held = event.kind === 'audit.salvaged' ? readEvent(String(event.payload.text)) : undefined;
  return held?.jobId === event.jobId ? held : event;
}

/** Quicker than parsing: in canonical order, no field that could hold a `seq` of its own comes later. NaN if there is none. */
export function seqOf(line: string): number {
  const at = line.lastIndexOf(SEQ_KEY);
  return at < 0 ? Number.NaN : Number(line.slice(at + SEQ_KEY.length, line.indexOf(',', at + 1)));
}
