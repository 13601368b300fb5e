import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { canonicalHost, errnoOf, isAddress, isLoopback, quote } from '@execfleet/protocol';
import { createRequestParser, namesSameHost, type Tunnel } from './check-request.ts';
import { peekOpening } from './client-hello.ts';
import { connectTo } from './connect.ts';
import { describeFailure, reasonFor } from './failures.ts';
import type { Firewall } from './firewall.ts';
import { forwardRequest } from './forward-request.ts';
import { createInspector } from './inspection/inspector.ts';
import { pacedSocket } from './paced-socket.ts';
import { splice } from './splice.ts';

export interface JobProxy {
  /** A connection to the proxy's own port. */
  accept(socket: Duplex): void;
  /** A connection that already has its port, and perhaps its host. It may carry TLS or plain HTTP, and nothing else. */
  acceptTunnel(socket: Duplex, tunnel: Tunnel): void;
}

export function createProxy(firewall: Firewall): JobProxy {
  const tunnels = new WeakMap<Duplex, Tunnel>();
  let inspect: ReturnType<typeof createInspector> | undefined;
  const used = new WeakSet<Duplex>();

  // One request on each connection, or a job could pipeline its way past the cap on connections.
  function isFirstUse(socket: Duplex): boolean {
    if (used.has(socket)) socket.destroy();
    used.add(socket);
    return !socket.destroyed;
  }

  const http = createRequestParser().on('request', (request, response) => {
    if (!isFirstUse(request.socket)) return;
    response.shouldKeepAlive = false;
    void forwardRequest(firewall, request, response, tunnels.get(request.socket));
  });

  http.on('connect', (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    if (!isFirstUse(socket)) return;
    const [, host = '', port = '0'] = /^(.*):(\d{1,5})$/.exec(request.url ?? '') ?? [];
    const valid = Number(port) <= 65_535 && !tunnels.has(socket);
    const destination = { host: (valid && canonicalHost(host)) || '', port: Number(port) };
    socket.pause().unshift(head);
    firewall.precheck(destination).then(
      () => {
        socket.write('HTTP/1.1 200 Connection established\r\n\r\n');
        acceptTunnel(socket, destination);
      },
      (error: unknown) => {
        const { status, body } = describeFailure(error);
        const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n`;
        socket.end(head + body, () => socket.destroy());
      },
    );
  });

  http.on('clientError', (error, socket: Duplex) => {
    const tunnel = tunnels.get(socket);
    const isOtherProtocol = tunnel && errnoOf(error)?.startsWith('HPE_') && !socket.destroyed;
    socket.destroy();
    if (isOtherProtocol) firewall.refuse({ host: '', ...tunnel }, 'only TLS and HTTP are carried').catch(() => {});
  });

  async function carry(socket: Duplex, tunnel: Tunnel): Promise<void> {
    const opening = await peekOpening(socket);
    if (opening.protocol === 'other') {
      // Plain HTTP in a tunnel is read like any other, so that its method is checked.
      tunnels.set(socket, tunnel);
      used.delete(socket);
      http.emit('connection', socket);
      socket.resume();
      return;
    }
    const { readable, serverName } = opening;
    const destination = { host: tunnel.host ?? canonicalHost(serverName ?? '') ?? '', port: tunnel.port };
    // Clients send no name for an address.
    const nameless = isAddress(destination.host) || isLoopback(destination.host);
    if (!readable || (serverName === undefined ? !nameless : !namesSameHost(serverName, destination))) {
      await firewall.refuse(
        destination,
        `the TLS handshake names ${serverName === undefined ? 'no server' : quote(serverName)}`,
      );
    }
    if (firewall.inspects(destination)) {
      await firewall.precheck(destination);
      inspect ??= createInspector(firewall);
      if (!socket.destroyed) inspect(socket, destination);
      return;
    }
    const route = await firewall.admit(destination);
    if (socket.destroyed) return;
    const gone = new AbortController();
    socket.once('close', () => gone.abort());
    const outside = await connectTo(route, gone.signal).catch((error: unknown) =>
      // It is too late to tell the job, and only the audit trail can show an operator what is wrong with the proxy.
      route.proxy && !socket.destroyed ? firewall.refuse(destination, reasonFor(error)) : Promise.reject(error),
    );
    splice(socket, outside);
  }

  function acceptTunnel(socket: Duplex, tunnel: Tunnel): void {
    carry(socket, tunnel).catch(() => socket.destroy());
  }

  return {
    accept: (socket) => void http.emit('connection', fromJob(socket)),
    acceptTunnel: (socket, tunnel) => acceptTunnel(fromJob(socket), tunnel),
  };
}

/** The paced stream closes with the job's socket even if data is unread, so that nothing outlives the job. */
function fromJob(socket: Duplex): Duplex {
  const inner = pacedSocket(socket);
  socket.once('close', () => inner.destroy());
  return inner;
}
