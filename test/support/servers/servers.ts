// Mock servers, on loopback only, closed when the test ends.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Server, Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export async function listening(server: Server, path?: string): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(path ? server.listen(path) : server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

/** Self-signed, for those names and 127.0.0.1. */
export function certificateIn(directory: string, name = 'localhost', ...more: string[]): { cert: string; key: string } {
  const [cert, key] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name} -addext subjectAltName=DNS:${[name, ...more].join(',DNS:')},IP:127.0.0.1`;
  execFileSync('openssl', [...request.split(' '), '-out', cert, '-keyout', key], { stdio: 'ignore' });
  chmodSync(cert, 0o644);
  return { cert, key };
}

type Handler = (request: IncomingMessage, response: ServerResponse, body: string) => void;

const echo: Handler = ({ method, url }, response, body) => response.end(`${method} ${url} ${body}`.trim());

export async function mockSite(handler: Handler = echo, tls?: { cert: string; key: string }) {
  const seen: IncomingMessage[] = [];
  async function listener(request: IncomingMessage, response: ServerResponse) {
    seen.push(request);
    handler(request, response, await text(request).catch(() => ''));
  }
  const server = tls
    ? createTlsServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }, listener)
    : createServer(listener);
  const port = await listening(server);
  return { server, port, seen, entry: `127.0.0.1:${port}`, url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}` };
}

/** A JSON request to a gateway. A string body goes as it is. */
export async function call(url: string, body?: unknown, headers: Record<string, string> = {}) {
  const sent = typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body);
  const response = await fetch(url, { method: body === undefined ? 'GET' : 'POST', headers, body: sent });
  return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.json() };
}

export const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
