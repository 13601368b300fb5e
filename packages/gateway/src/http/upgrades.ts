// Node hands over a request with an Upgrade header as a bare socket. This gives it to the app, as any other request.
import { type IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { FastifyInstance } from 'fastify';

const HALF_CLOSED_MS = 5000;

export function routeUpgrades(app: FastifyInstance): void {
  const sockets = new Set<Socket>();
  app.addHook('preClose', async () => {
    for (const socket of sockets) socket.destroy();
  });
  app.server.on('upgrade', (request, socket, head) => {
    if (!(socket instanceof Socket)) return void socket.destroy();
    sockets.add(socket);
    socket.on('error', () => {}).once('close', () => sockets.delete(socket));
    socket.unshift(head);
    const response = new ServerResponse(request);
    try {
      response.assignSocket(socket);
    } catch {
      // An earlier request on this connection has not been answered.
      return void socket.destroy();
    }
    if (isOffer(request)) {
      response.detachSocket(socket);
      socket.unshift(withoutUpgrade(request));
      return void app.server.emit(socket instanceof TLSSocket ? 'secureConnection' : 'connection', socket);
    }
    response.shouldKeepAlive = false;
    socket.on('drain', () => response.emit('drain'));
    // The server that it is relayed to may never answer, or never close its own side.
    socket.once('end', () => socket.setTimeout(response.headersSent ? HALF_CLOSED_MS : 1, () => socket.destroy()));
    app.routing(
      request,
      response.once('finish', () => socket.destroySoon()),
    );
  });
}

/** Some clients offer HTTP/2 with every request. Node does not read such a request's body unless it is parsed anew. */
function isOffer({ headers }: IncomingMessage): boolean {
  return headers.upgrade === 'h2c' || Number(headers['content-length']) > 0 || 'transfer-encoding' in headers;
}

function withoutUpgrade({ method, url, httpVersion, headersDistinct }: IncomingMessage): Buffer {
  const { upgrade: _, ...headers } = headersDistinct;
  const lines = Object.entries({ ...headers, connection: ['close'] }).flatMap(([name, values = []]) =>
    values.map((value) => `${name}: ${value}\r\n`),
  );
  return Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1');
}
