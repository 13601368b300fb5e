import { connect, createServer, type Socket } from 'node:net';
import { listening } from './servers.ts';

/** Stands between clients and a loopback port, and fails as a network does. */
export async function faultyProxy(target: number) {
  const cuts: { matches: RegExp; done(): void }[] = [];
  const clients = new Set<Socket>();
  let silent = false;
  let refusing = false;

  const server = createServer({ noDelay: true }, (client) => {
    if (refusing) return void client.destroy();
    const upstream = connect({ port: target, host: '127.0.0.1', noDelay: true }).on('error', () => {});
    let cut: (typeof cuts)[number] | undefined;
    clients.add(client);
    client.on('data', (request) => {
      if (silent) return;
      const index = cut ? -1 : cuts.findIndex(({ matches }) => matches.test(request.toString('latin1')));
      if (index >= 0) [cut] = cuts.splice(index, 1);
      upstream.write(request);
    });
    upstream.on('data', (reply) => (cut ? client.destroy() : silent || client.write(reply)));
    upstream.on('close', () => client.destroy());
    client.on('close', () => {
      clients.delete(client);
      upstream.end().unref();
      cut?.done();
    });
  });

  return {
    port: await listening(server),
    /** The next request that matches gets through, and its connection is cut in place of the reply. */
    loseReplyTo: (matches: RegExp) => new Promise<void>((done) => cuts.push({ matches, done })),
    loseNoMore: () => void cuts.splice(0),
    /** Nothing gets through, and no connection closes. */
    partition() {
      silent = true;
    },
    refuse() {
      refusing = true;
      for (const client of clients) client.destroy();
    },
    heal() {
      [silent, refusing] = [false, false];
      for (const client of clients) client.destroy();
    },
  };
}
