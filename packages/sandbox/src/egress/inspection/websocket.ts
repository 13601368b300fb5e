// Carries a WebSocket, whose opening request is checked like any other.
import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { checkedRequest, type Tunnel } from '../check-request.ts';
import { answerFailure } from '../failures.ts';
import type { Firewall } from '../firewall.ts';
import { answerHeaders, passAnswer } from '../forward-request.ts';
import { splice } from '../splice.ts';
import { send } from '../upstream.ts';
import { maskingStream } from './mask-response.ts';

const SWITCHING_PROTOCOLS = 101;

/** For a connection that Node's server has let go of, because its request asks for an upgrade. */
export function forwardUpgrade(firewall: Firewall, request: IncomingMessage, socket: Socket, tunnel: Tunnel): void {
  const gone = new AbortController();
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.once('finish', () => socket.destroySoon());
  socket.on('drain', () => response.emit('drain')).once('close', () => gone.abort());

  async function upgrade(): Promise<void> {
    const { route, masked, ...onward } = await checkedRequest(firewall, request, tunnel, { isUpgrade: true });
    const answer = await send(route, { ...onward, signal: gone.signal });
    if (answer.statusCode !== SWITCHING_PROTOCOLS) return passAnswer(answer, response, masked);

    const outside = answer.socket;
    response.writeHead(SWITCHING_PROTOCOLS, {
      ...answerHeaders(answer, masked),
      ...{ connection: 'Upgrade', upgrade: 'websocket' },
    });
    response.flushHeaders();
    response.detachSocket(socket);
    splice(socket, outside, masked.length > 0 ? maskingStream(masked, frameEnds()) : undefined);
  }
  upgrade().catch((error: unknown) => (response.headersSent ? socket.destroy() : answerFailure(response, error)));
}

/** Follows a server's frames (RFC 6455, section 5.2), and says of each piece whether a frame ends with it. */
export function frameEnds(): (piece: Buffer) => boolean {
  const header = Buffer.alloc(10);
  let [headerRead, payloadLeft] = [0, 0];
  return (piece) => {
    for (let at = 0; at < piece.length; ) {
      if (payloadLeft > 0) {
        const skipped = Math.min(payloadLeft, piece.length - at);
        [at, payloadLeft] = [at + skipped, payloadLeft - skipped];
        continue;
      }
      header[headerRead++] = piece.readUInt8(at++);
      const short = header.readUInt8(1) & 0x7f;
      if (headerRead < 2 || headerRead < (short === 127 ? 10 : short === 126 ? 4 : 2)) continue;
      payloadLeft = short === 127 ? Number(header.readBigUInt64BE(2)) : short === 126 ? header.readUInt16BE(2) : short;
      headerRead = 0;
    }
    return headerRead === 0 && payloadLeft === 0;
  };
}
