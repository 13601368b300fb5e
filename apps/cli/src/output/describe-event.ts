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
  const {
    subject,
    outcome,
    exitCode,
    errorCode,
    code,
    error,
    args,
    method,
    host,
    port,
    problem,
    receiver,
    tag,
    worker,
    tokenId,
    workspace,
    snapshot,
    blob,
    node,
  } = payload;
  const refusal = isPlainObject(error) ? error.code : (errorCode ?? code);
  const command = isPlainObject(args) ? JSON.stringify(args.argv) : undefined;
  const destination = host === undefined ? undefined : `${host}:${port}`;
  return [
    subject ?? worker ?? tokenId,
    outcome,
    exitCode,
    refusal,
    command,
    method,
    destination ?? receiver ?? tag,
    problem,
    payload.through && `through event ${payload.through}`,
    workspace,
    snapshot ?? blob ?? node,
  ]
    .filter((part) => typeof part === 'string' || typeof part === 'number')
    .join(' ');
}

function shorten(text: string): string {
  return text.length > SUMMARY_LENGTH ? `${text.slice(0, SUMMARY_LENGTH).toWellFormed()}…` : text;
}
