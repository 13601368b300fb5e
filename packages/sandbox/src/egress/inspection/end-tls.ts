// The server's end of a job's TLS. It runs over the paced stream, and not the socket itself, so that a flood of records
// cannot stall the worker. Over a stream, Node ends the whole process if OpenSSL answers a record while an empty write or
// the shutdown is under way. So nothing empty is written here, and nothing is read once the end has begun.
import { Duplex } from 'node:stream';
import { type SecureContext, TLSSocket } from 'node:tls';
import { BATCH_BYTES, destroySoon, writeTogether } from '../paced-socket.ts';

/** Returns the decrypted stream. It is destroyed with the error of a handshake or a record that fails. */
export function endTls(encrypted: Duplex, secureContext: SecureContext): Duplex {
  const tls = new TLSSocket(encrypted, { isServer: true, secureContext, ALPNProtocols: ['http/1.1', 'http/1.0'] });
  const plain = new Duplex({
    writableHighWaterMark: BATCH_BYTES,
    read: () => void tls.resume(),
    writev: (chunks, done) => writeTogether(tls, chunks, done),
    final(done) {
      encrypted.removeAllListeners('data');
      tls.end(() => done());
    },
    destroy(error, done) {
      tls.destroy();
      encrypted.destroy();
      done(error);
    },
  });
  tls.on('data', (bytes: Buffer) => plain.push(bytes) || tls.pause()).on('end', () => plain.push(null));
  // Without a tls.Server around it, a socket reports a bad record under the second name only.
  for (const event of ['error', '_tlsError']) tls.on(event, (error: Error) => plain.destroy(error));
  for (const stream of [tls, encrypted]) stream.once('close', () => plain.destroy());
  return Object.assign(plain, { destroySoon });
}
