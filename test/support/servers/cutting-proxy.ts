import { createServer, request } from 'node:http';
import { listening } from './servers.ts';

/** An HTTP proxy that cuts every response after a set time. It answers 504 if the headers have not come by then, and adds none of its own. */
export async function cuttingProxy(target: string) {
  const proxy = {
    url: '',
    cutMs: 1500,
    cuts: [] as string[],
    requests: [] as string[],
    isDown: false,
    waitsForBody: false,
  };
  const server = createServer((incoming, response) => {
    if (proxy.isDown) return void response.writeHead(502).end();
    proxy.requests.push(incoming.method);
    const upstream = request(
      target + incoming.url,
      { method: incoming.method, headers: incoming.headers },
      (answer) => {
        if (response.headersSent) return;
        response.writeHead(answer.statusCode, answer.headers);
        if (!proxy.waitsForBody) response.flushHeaders();
        answer.on('error', () => response.destroy()).pipe(response);
      },
    );
    const timer = setTimeout(() => {
      proxy.cuts.push(incoming.url);
      if (response.headersSent) response.destroy();
      else response.writeHead(504).end('<h1>Gateway Time-out</h1>');
    }, proxy.cutMs);
    response.once('close', () => clearTimeout(timer) ?? upstream.destroy());
    incoming.pipe(upstream.on('error', () => {}));
  });
  proxy.url = `http://127.0.0.1:${await listening(server)}`;
  return proxy;
}
