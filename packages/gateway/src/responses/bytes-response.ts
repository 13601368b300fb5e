// Sends a tenant's bytes as a download, which no browser shows as a page.
import { isExecfleetError, MIB, messageOf } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../context.ts';
import { callerOf } from '../http/auth.ts';
import { closeSignal } from '../http/close-signal.ts';
import type { Share } from '../limits/budget.ts';
import { ResponseWriter } from './response-writer.ts';

export const BYTES = { mediaType: 'application/octet-stream' };

/** Memory for one blob on its way through: the pieces in hand, and the buffers of two connections. */
export const WINDOW_BYTES = 2 * MIB;

/** Tells its size before its first piece. If it turns out to be damaged, it throws before its last. */
export type ByteSource = (onSize: (bytes: number) => void) => AsyncIterable<Buffer>;

/** A source that fails ends in a broken connection. */
export function respondWithBytes(
  context: GatewayContext,
  reply: FastifyReply,
  open: (share: Share) => Promise<ByteSource>,
): Promise<void> {
  return context.budgets.responses.use(callerOf(reply.request).claims.sub, closeSignal(reply), async (share) => {
    await share.reserve(WINDOW_BYTES);
    const read = await open(share);
    const writer = new ResponseWriter(context, reply, share);
    // A proxy that compresses drops the length, so the size has a header of its own too.
    const headers = { 'content-type': BYTES.mediaType, 'content-disposition': 'attachment', 'content-length': 0 };
    try {
      for await (const piece of read((bytes) =>
        Object.assign(headers, { 'content-length': bytes, 'x-blob-bytes': bytes }),
      )) {
        if (!writer.hasBegun) writer.begin(headers);
        await writer.write(piece);
      }
      if (!writer.hasBegun) writer.begin(headers);
      writer.end();
    } catch (error) {
      if (!writer.hasBegun) throw error;
      if (isExecfleetError(error)) reply.log.info({ code: error.code, reason: messageOf(error) }, 'a blob was cut');
      else reply.log.error({ err: error }, 'a blob failed');
      writer.abort();
    }
  });
}
