// A response that is a stream of messages, in one of E2B's two framings.
import type { JobError } from '@execfleet/protocol';
import type { FastifyReply } from 'fastify';
import type { GatewayContext } from '../../context.ts';
import { callerOf } from '../../http/auth.ts';
import { closeSignal } from '../../http/close-signal.ts';
import { reportedErrorOf } from '../../http/error-handler.ts';
import type { Share } from '../../limits/budget.ts';
import { ResponseWriter } from '../../responses/response-writer.ts';
import { Jobs } from './jobs.ts';

export interface Framing<Message> {
  contentType: string;
  keepAlive: Message;
  encode(message: Message): string | Buffer;
  /** Undefined breaks the connection, for an error that no message can carry. */
  last(error?: JobError): string | Buffer | undefined;
}

export type Messages<Message = object> = (jobs: Jobs, share: Share) => AsyncIterable<Message | undefined>;

/**
 * The response begins with the first message, or the first undefined, and an error before that is thrown. E2B's clients
 * cannot go on at another gateway, so a gateway that stops lets these streams run for all its drain.
 */
export function sendMessages<Message>(
  gateway: GatewayContext,
  reply: FastifyReply,
  { contentType, keepAlive, encode, last }: Framing<Message>,
  messages: Messages<Message>,
): Promise<void> {
  const holding = { kind: 'outputs', until: gateway.drain.forcedStop } as const;
  return gateway.openStreams.hold(gateway, reply, holding, async (stopped, share) => {
    const writer = new ResponseWriter(gateway, reply, share);
    let error: JobError | undefined;
    try {
      for await (const message of messages(new Jobs(gateway, callerOf(reply.request), stopped), share)) {
        if (!writer.hasBegun) writer.beginUnbuffered(contentType);
        if (message) await writer.write(encode(message));
        writer.keepAlive(encode(keepAlive), gateway.heartbeatMs);
      }
    } catch (caught) {
      const thrown = stopped.aborted ? stopped.reason : caught;
      if (!writer.hasBegun) throw thrown;
      error = reportedErrorOf(thrown, reply.log);
    }
    share.resize(0);
    const ending = last(error);
    if (ending === undefined) return writer.abort();
    await writer.write(ending).catch((failure: unknown) => closeSignal(reply).aborted || Promise.reject(failure));
    writer.end();
  });
}
