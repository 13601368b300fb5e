// What a job is told when its request is refused, or cannot be made.
import { type ServerResponse, STATUS_CODES } from 'node:http';
import { errnoOf, isExecfleetError, messageOf } from '@execfleet/protocol';

export function answerFailure(response: ServerResponse, error: unknown): void {
  // A body that is cut short must not look complete.
  if (response.headersSent) return void response.destroy();
  const { status, body } = describeFailure(error);
  response
    .writeHead(status, STATUS_CODES[status], {
      'content-type': 'text/plain; charset=utf-8',
      'content-length': Buffer.byteLength(body),
    })
    .end(body);
}

export function describeFailure(error: unknown): { status: number; body: string } {
  return { status: isExecfleetError(error, 'net_denied') ? 403 : 502, body: `execfleet: ${reasonFor(error)}\n` };
}

/** A system error's text has the address in it, which the job is not told. */
export function reasonFor(error: unknown): string {
  return isExecfleetError(error) ? error.message : (errnoOf(error) ?? messageOf(error));
}
