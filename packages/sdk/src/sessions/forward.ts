import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import {
  count,
  DEFAULTS,
  ExecfleetError,
  errnoOf,
  formatDestination,
  isExecfleetError,
  messageOf,
  operationSchema,
  PORT_RANGE,
  parseOrThrow,
} from '@execfleet/protocol';
import { z } from 'zod';
import { callback, readOptions } from '../client/call-options.ts';
import type { Forwarding, ForwardOptions } from '../client/client.ts';

const optionsSchema = z.strictObject({
  localPort: count(PORT_RANGE).default(0),
  localHost: z.string().min(1).default(DEFAULTS.host),
  onError: callback<(error: Error) => void>(),
});

/** It passes bytes on and knows no protocol, so WebSockets and databases work as HTTP does. */
export async function forwardTo(
  connect: (port: number) => Duplex,
  port: number,
  options?: ForwardOptions,
): Promise<Forwarding> {
  parseOrThrow(operationSchema.shape.port.unwrap(), port, 'the port');
  const { localPort, localHost: host, onError } = readOptions(optionsSchema, options);
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    const inside = connect(port).on('error', (error) => {
      // The server's last answer may still be on its way out.
      if (isExecfleetError(error, 'input_closed')) return socket.destroySoon();
      onError?.(error);
      socket.resetAndDestroy();
    });
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket) && inside.destroy());
    socket.pipe(inside).pipe(socket);
  });
  await once(server.listen(localPort, host), 'listening').catch((error: unknown) => {
    const reason = errnoOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
    throw new ExecfleetError(
      'invalid_args',
      `cannot listen on ${formatDestination({ host, port: localPort })}: ${reason}`,
    );
  });

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    for (const socket of sockets) socket.destroy();
    await closed;
  }
  return { host, port: (server.address() as AddressInfo).port, close, [Symbol.asyncDispose]: close };
}
