// Carries a WebSocket, whose opening request is checked like any other.
import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { checkedRequest, type Tunnel } from '../check-request.ts';
import { answerFailure } from '../failures.ts';
import type { Firewall } from '../firewall.ts';
import { answerHeaders, passAnswer } from '../forward-request.ts';
import { splice } from '../splice.ts';
import { send } from '../upstream.ts';
import { maskingFrames } from './mask-frames.ts';

const SWITCHING_PROTOCOLS = 101;

/** For a connection that Node's server has let go of, because its request asks for an upgrade. */
export function forwardUpgrade(firewall: Firewall, request: IncomingMessage, socket: Socket, tunnel: Tunnel): void {
  const gone = new AbortController();
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.once('finish', () => socket.destroySoon());
  socket.on('drain', () => response.emit('drain')).once('close', () => gone.abort());

  async function upgrade(): Promise<void> {
    response.assignSocket(socket);
    const { route, masked, ...onward } = await checkedRequest(firewall, request, tunnel, { isUpgrade: true });
    const answer = await send(route, { ...onward, signal: gone.signal });
    if (answer.statusCode !== SWITCHING_PROTOCOLS) return passAnswer(answer, response, masked);

    const outside = answer.socket;
    if (answer.headers.upgrade?.toLowerCase() !== 'websocket') {
      outside.destroy();
      throw new Error('the server switched to a protocol other than WebSocket');
    }
    response.writeHead(SWITCHING_PROTOCOLS, {
      ...answerHeaders(answer, masked),
      ...{ connection: 'Upgrade', upgrade: 'websocket' },
    });
    response.flushHeaders();
    response.detachSocket(socket);
    splice(socket, outside, masked.length > 0 ? maskingFrames(masked) : undefined);
  }
  upgrade().catch((error: unknown) =>
    response.headersSent || !response.socket ? socket.destroy() : answerFailure(response, error),
  );
}
