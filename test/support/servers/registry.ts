// A registry on loopback that serves one OCI layout, and can hold its layers back.
import { EventEmitter, once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { listening } from './servers.ts';

export async function registryOf(layout: string) {
  const events = new EventEmitter();
  const state = { isHolding: false, layersSent: 0 };
  const server = createServer(async ({ url = '' }, response) => {
    const [, kind, name = ''] = /^\/v2\/test\/(manifests|blobs)\/(.*)$/.exec(url) ?? [];
    if (!kind) return response.writeHead(url === '/v2/' ? 200 : 404).end();
    const digest =
      name === 'latest' ? JSON.parse(readFileSync(join(layout, 'index.json'), 'utf8')).manifests[0].digest : name;
    const file = join(layout, 'blobs', digest.replace(':', '/'));
    if (!existsSync(file)) return response.writeHead(404).end();
    const bytes = readFileSync(file);
    const type = bytes.includes('"manifests"') ? 'index' : 'manifest';
    response.writeHead(200, {
      'content-type': `application/vnd.oci.image.${type}.v1+json`,
      'content-length': bytes.length,
    });
    if (bytes[0] !== 0x1f) return response.end(bytes);
    state.layersSent++;
    response.write(bytes.subarray(0, -1));
    events.emit('layer');
    if (state.isHolding) await once(events, 'go');
    return response.end(bytes.subarray(-1));
  });
  // A client tries TLS first.
  server.on('clientError', (_, socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'));
  const repository = `docker://127.0.0.1:${await listening(server)}/test`;
  return {
    ...{ repository, source: `${repository}:latest`, state },
    /** Resolves once a layer has been asked for, whose last byte is then sent only after `letGo`. */
    hold() {
      state.isHolding = true;
      return once(events, 'layer');
    },
    letGo() {
      state.isHolding = false;
      events.emit('go');
    },
  };
}
