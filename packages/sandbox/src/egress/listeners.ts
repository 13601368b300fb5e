import { Socket as UdpSocket } from 'node:dgram';
import { connect, createServer, Server, type Socket } from 'node:net';
import {
  DOCKER_SOCKET,
  formatDestination,
  loopbackDestinations,
  NAME_SERVER,
  PROXY_PORT,
  portsByName,
  type SandboxPlan,
} from '@execfleet/protocol';
import type { HandedSocket } from '../launcher/process.ts';
import type { Step } from '../launcher/wire.ts';
import type { Firewall } from './firewall.ts';
import { createProxy, type JobProxy } from './proxy.ts';
import { NAMED_ADDRESS, serveNames } from './resolver.ts';
import { splice } from './splice.ts';

const MAX_CONNECTIONS = 128;

type Handler = (socket: Socket) => void;

// Never reused, so a socket that arrives after its job has ended cannot be served under another job's rules.
let lastListenerId = 0;

/**
 * Sockets that listen inside a job's sandbox and are served by the worker. They are the job's only way to the network.
 */
export interface Listeners {
  steps: Step[];
  /** Until this has been called, the proxy closes every connection. */
  useFirewall(firewall: Firewall): void;
  /** False if the socket is not one of this job's. */
  take(listenerId: unknown, socket: HandedSocket): boolean;
  /** Ends the connections that the job has, and goes on listening. */
  disconnect(): void;
  close(): void;
}

export function listenersFor({ egress, dockerSocket }: SandboxPlan): Listeners {
  const steps: Step[] = [];
  const takers = new Map<unknown, (handed: HandedSocket) => void>();
  const held = new Set<HandedSocket>();
  const sockets = new Set<Socket>();
  const taken = new Set<string>();

  function expect(take: (handed: HandedSocket) => void): number {
    takers.set(++lastListenerId, take);
    return lastListenerId;
  }

  function serve(server: Server, handler: Handler): Server {
    return server
      .on('error', () => {})
      .on('connection', (socket) => {
        socket.on('error', () => {}).once('close', () => sockets.delete(socket));
        socket.setNoDelay().allowHalfOpen = true;
        if (sockets.add(socket).size > MAX_CONNECTIONS) socket.destroy();
        else handler(socket);
      });
  }

  function open(host: string, port: number, handler: Handler): void {
    const place = formatDestination({ host, port });
    if (taken.has(place)) return;
    taken.add(place);
    steps.push(['listen', expect((handed) => handed instanceof Server && serve(handed, handler)), host, port]);
  }

  function disconnect(): void {
    for (const socket of sockets) socket.destroy();
  }

  let firewall: Firewall | undefined;
  let proxy: JobProxy | undefined;
  const throughProxy = (accept: (made: JobProxy, socket: Socket) => void) => (socket: Socket) => {
    // Many a job that may use the network never does.
    proxy ??= firewall && createProxy(firewall);
    if (proxy) accept(proxy, socket);
    else socket.destroy();
  };

  // A listener would keep the job's own servers off its port, so these wait until a program looks up an allowed name.
  function openByName(ports: number[]): void {
    const binders: (() => void)[] = [];
    for (const port of ports) {
      const handler = throughProxy((made, socket) => made.acceptTunnel(socket, { port }));
      const bind = (handed: HandedSocket): void => {
        if (handed instanceof Server || handed instanceof UdpSocket || handed.bind(NAMED_ADDRESS, port) !== 0) return;
        held.delete(handed);
        held.add(serve(createServer(), handler).listen(handed));
      };
      steps.push(['unbound-socket', expect((handed) => binders.push(() => bind(handed)))]);
    }
    function bindAll(): void {
      for (const bind of binders.splice(0)) bind();
    }
    const take = (handed: HandedSocket) => handed instanceof UdpSocket && serveNames(handed, () => firewall, bindAll);
    steps.push(['listen-udp', expect(take), NAME_SERVER.host, NAME_SERVER.port]);
  }

  if (egress) {
    open(
      '127.0.0.1',
      PROXY_PORT,
      throughProxy((made, socket) => made.accept(socket)),
    );
    // Clients bypass the proxy for loopback addresses, so each of these gets a listener on its own port.
    for (const destination of loopbackDestinations(egress)) {
      const address = destination.host === 'localhost' ? '127.0.0.1' : destination.host;
      open(
        address,
        destination.port,
        throughProxy((made, socket) => made.acceptTunnel(socket, destination)),
      );
    }
    const ports = portsByName(egress);
    if (ports.length > 0) openByName(ports);
  }
  if (dockerSocket) {
    // Relayed and not bind-mounted, since the job's uid is in no group that may open the host's socket.
    steps.push(['directory', '/run'], ['link', '/var/run', '/run']);
    open(DOCKER_SOCKET, 0, (socket) => splice(socket, connect(dockerSocket)));
  }

  return {
    steps,
    useFirewall(given) {
      firewall = given;
    },
    take(listenerId, handed) {
      const take = takers.get(listenerId);
      if (!take) return false;
      held.add(handed);
      take(handed);
      return true;
    },
    disconnect,
    close() {
      takers.clear();
      for (const handed of held) handed.close();
      held.clear();
      disconnect();
    },
  };
}
