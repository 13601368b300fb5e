import { connect, type Server, type Socket } from 'node:net';
import {
  DOCKER_SOCKET,
  formatDestination,
  loopbackDestinations,
  PROXY_PORT,
  type SandboxPlan,
} from '@execfleet/protocol';
import type { Step } from '../launcher/wire.ts';
import type { Firewall } from './firewall.ts';
import { createProxy, type JobProxy } from './proxy.ts';
import { splice } from './splice.ts';

const MAX_CONNECTIONS = 128;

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
  take(listenerId: unknown, server: Server): boolean;
  close(): void;
}

export function listenersFor({ egress, dockerSocket }: SandboxPlan): Listeners {
  const steps: Step[] = [];
  const handlers = new Map<unknown, (socket: Socket) => void>();
  const servers: Server[] = [];
  const sockets = new Set<Socket>();
  const taken = new Set<string>();

  function open(host: string, port: number, handler: (socket: Socket) => void): void {
    const place = formatDestination({ host, port });
    if (taken.has(place)) return;
    taken.add(place);
    handlers.set(++lastListenerId, handler);
    steps.push(['listen', lastListenerId, host, port]);
  }

  let firewall: Firewall | undefined;
  if (egress) {
    let proxy: JobProxy | undefined;
    const throughProxy = (accept: (made: JobProxy, socket: Socket) => void) => (socket: Socket) => {
      // Many a job that may use the network never does.
      proxy ??= firewall && createProxy(firewall);
      if (proxy) accept(proxy, socket);
      else socket.destroy();
    };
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
    take(listenerId, server) {
      const handler = handlers.get(listenerId);
      if (!handler) return false;
      servers.push(server.on('error', () => {}));
      server.on('connection', (socket) => {
        socket.on('error', () => {}).once('close', () => sockets.delete(socket));
        socket.allowHalfOpen = true;
        if (sockets.add(socket).size > MAX_CONNECTIONS) socket.destroy();
        else handler(socket);
      });
      return true;
    },
    close() {
      handlers.clear();
      for (const server of servers) server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
