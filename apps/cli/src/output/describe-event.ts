import { readEvent } from '@execfleet/audit';
import { type AuditEvent, isPlainObject, printable } from '@execfleet/protocol';

const SUMMARY_LENGTH = 200;

/** One line for a person, with nothing in it that a terminal would act on. */
export function describeEvent(stored: string): string {
  const event = readEvent(stored);
  if (!event) return printable(`not an event: ${shorten(stored)}`);
  const { seq, time, kind, jobId, payload } = event;
  return printable(
    [String(seq).padStart(6), time, kind.padEnd(20), jobId ?? '-', shorten(summarise(payload))].join('  '),
  );
}

function summarise(payload: AuditEvent['payload']): string {
  // Whoever can write to Redis can put any JSON in a field, and some objects cannot be made into text.
  const fields = Object.fromEntries(Object.entries(payload).filter(([, value]) => isScalar(value)));
  const { host, port, through } = fields;
  const { error, args } = payload;
  return [
    fields.subject ?? fields.worker ?? fields.tokenId,
    fields.outcome,
    fields.exitCode,
    isPlainObject(error) ? error.code : (fields.errorCode ?? fields.code),
    isPlainObject(args) && JSON.stringify(args.argv),
    fields.method,
    host === undefined ? (fields.receiver ?? fields.tag) : `${host}:${port}`,
    fields.problem,
    through !== undefined && `through event ${through}`,
    fields.workspace,
    fields.snapshot ?? fields.blob ?? fields.node,
  ]
    .filter(isScalar)
    .join(' ');
}

function isScalar(value: unknown): boolean {
  return typeof value === 'string' || typeof value === 'number';
}

function shorten(text: string): string {
  return text.length > SUMMARY_LENGTH ? `${text.slice(0, SUMMARY_LENGTH).toWellFormed()}…` : text;
}
