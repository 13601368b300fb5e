// Ends a job's TLS with the worker's own certificate, and passes on the requests inside it one at a time.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type Destination, errnoOf } from '@execfleet/protocol';
import { createRequestParser, type Tunnel } from '../check-request.ts';
import type { Firewall } from '../firewall.ts';
import { forwardRequest } from '../forward-request.ts';
import { UpstreamAgent } from '../upstream.ts';
import { workerAuthority } from './authority.ts';
import { endTls } from './end-tls.ts';
import { forwardUpgrade } from './websocket.ts';

/** apt sends ten requests before it reads an answer. */
const MAX_PIPELINED = 32;

interface Connection {
  tunnel: Tunnel;
  agent: UpstreamAgent;
  unanswered: number;
  answering?: ServerResponse;
  /** Resolves once the last answer has been sent, and has let go of the socket. */
  turn: Promise<void>;
}

/** Returns a function that takes a connection to an allowed destination, with its ClientHello still unread. */
export function createInspector(firewall: Firewall): (socket: Duplex, destination: Destination) => void {
  const connections = new WeakMap<Duplex, Connection>();
  const http = createRequestParser();

  http.on('request', (request: IncomingMessage, response: ServerResponse) => {
    const { socket } = request;
    const connection = connections.get(socket);
    if (!connection || ++connection.unanswered > MAX_PIPELINED) return void socket.destroy();
    const { tunnel, agent, turn } = connection;
    const sent = new Promise((resolve) => response.once('close', resolve));
    connection.turn = turn.then(async () => {
      connection.answering = response;
      if (!socket.destroyed) await forwardRequest(firewall, request, response, tunnel, agent);
      await sent;
      connection.unanswered--;
    });
  });

  http.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const connection = connections.get(socket);
    if (!connection) return void socket.destroy();
    socket.pause().unshift(head);
    // The server no longer does this, and an earlier answer may still be on its way.
    socket.on('drain', () => connection.answering?.emit('drain'));
    void connection.turn.then(() => socket.destroyed || forwardUpgrade(firewall, request, socket, connection.tunnel));
  });

  function refuse(socket: Duplex, reason: string): void {
    const tunnel = connections.get(socket)?.tunnel;
    connections.delete(socket);
    socket.destroy();
    if (tunnel) firewall.refuse({ host: tunnel.host ?? '', port: tunnel.port }, reason).catch(() => {});
  }

  http.on('connect', (_, socket: Duplex) => refuse(socket, 'a tunnel cannot be opened inside inspected TLS'));
  http.on('clientError', fail);

  function fail(error: Error, socket: Duplex): void {
    const code = errnoOf(error) ?? '';
    if (code.startsWith('ERR_SSL_')) refuse(socket, `TLS with the job failed: ${code}`);
    else if (code.startsWith('HPE_')) refuse(socket, 'only HTTP/1 is carried inside inspected TLS');
    else socket.destroy();
  }

  return (outer, destination) => {
    const socket = endTls(outer, workerAuthority().contextFor(destination.host));
    const agent = new UpstreamAgent({ keepAlive: true });
    connections.set(socket, {
      tunnel: { ...destination, isSecure: true },
      agent,
      unanswered: 0,
      turn: Promise.resolve(),
    });
    socket.on('error', (error) => fail(error, socket)).once('close', () => agent.destroy());
    http.emit('connection', socket);
  };
}
