// What a receiver gets. The headers and the signature are those of Standard Webhooks.
import { createHmac } from 'node:crypto';
import { judge0Callback } from '@execfleet/dialects';
import {
  type Callback,
  ExecfleetError,
  formatBytes,
  MIB,
  methodOfCallback,
  type StoredResult,
  salvageTags,
} from '@execfleet/protocol';
import type { CallbackRequest } from '@execfleet/sandbox';

/** A worker holds hundreds of bodies while their receivers are slow. */
const BODY_BYTES = MIB;

export function callbackBody({ format }: Callback, result: StoredResult): string {
  return format === 'judge0' ? judge0Body(result) : ownBody(result);
}

export function callbackRequest(callback: Callback, id: string, body: string, secrets: string[]): CallbackRequest {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signatures = secrets.map((secret) => {
    const hmac = createHmac('sha256', Buffer.from(secret.replace(/^whsec_/, ''), 'base64'));
    return `v1,${hmac.update(`${id}.${timestamp}.${body}`).digest('base64')}`;
  });
  const headers = {
    'content-type': 'application/json',
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': signatures.join(' '),
  };
  return { url: callback.url, method: methodOfCallback(callback), headers, body };
}

function ownBody(result: StoredResult): string {
  const event = { type: 'job.finished', timestamp: result.provenance.finishedAt };
  const whole = JSON.stringify({ ...event, data: result });
  if (Buffer.byteLength(whole) <= BODY_BYTES) return whole;
  const { id, attempt, outcome, ok, exitCode, signal, error, usage, metadata } = result;
  const data = { id, attempt, outcome, ok, exitCode, signal, error, usage, metadata, ...salvageTags(result) };
  return JSON.stringify({ ...event, partial: true, data });
}

/** Judge0's body has no way to say that a part is missing. */
function judge0Body(result: StoredResult): string {
  const body = JSON.stringify(judge0Callback(result));
  if (Buffer.byteLength(body) <= BODY_BYTES) return body;
  throw new ExecfleetError('too_large', `the body would be longer than ${formatBytes(BODY_BYTES)}`);
}
