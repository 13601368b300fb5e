// A company's proxy. It leads every name to loopback, and keeps what it was asked.
import { readFileSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { listening } from './servers.ts';

/** `ports` says where a port such as 443 really is. With a `password`, it refuses whoever lacks it. It never answers for silent.test. */
export async function mockUpstreamProxy(
  ports: Record<number, number> = {},
  password?: string,
  tls?: { cert: string; key: string },
) {
  const asked: string[] = [];
  const expected = password && `Basic ${Buffer.from(`fleet:${password}`).toString('base64')}`;
  const place = (port: string) => ({ host: '127.0.0.1', port: ports[Number(port)] ?? Number(port) });
  const server = tls ? createTlsServer({ cert: readFileSync(tls.cert), key: readFileSync(tls.key) }) : createServer();
  server.on('request', (request, response) => {
    const {
      method,
      url = '',
      headers: { 'proxy-authorization': given, ...headers },
    } = request;
    asked.push(`${method} ${url}`);
    if (given !== expected) return void response.writeHead(407).end();
    const { port, pathname } = new URL(url);
    const onward = httpRequest({ ...place(port || '80'), method, path: pathname, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connect', ({ url = '', headers }, socket) => {
    asked.push(`CONNECT ${url}`);
    if (headers['proxy-authorization'] !== expected) return void socket.end('HTTP/1.1 407 Who\r\n\r\n');
    if (url.startsWith('silent.test')) return void socket.on('error', () => {});
    const onward = connect(place(url.replace(/.*:/, '')), () => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    });
    onward.on('error', () => socket.destroy());
    socket.once('close', () => onward.destroy());
  });
  const port = await listening(server);
  return {
    asked,
    port,
    url: `${tls ? 'https' : 'http'}://${password ? `fleet:${encodeURIComponent(password)}@` : ''}127.0.0.1:${port}`,
  };
}
