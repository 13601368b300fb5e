// The least of WebSockets: text messages of under 126 bytes.
import { createHash } from 'node:crypto';
import type { Server } from 'node:http';

const frameOf = (text: string) => Buffer.concat([Buffer.from([0x81, Buffer.byteLength(text)]), Buffer.from(text)]);

/** Greets each client, with its Authorization header if it has one, and then sends its messages back. */
export function echoWebSockets(server: Server): void {
  server.on('upgrade', ({ headers }, socket) => {
    const accept = createHash('sha1').update(`${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`);
    const head = `HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept.digest('base64')}\r\n\r\n`;
    socket.write(Buffer.concat([Buffer.from(head), frameOf(headers.authorization ?? 'hello')]));
    socket.on('error', () => {});
    socket.on('data', (frame: Buffer) => {
      if (frame[0] !== 0x81) return void socket.end(Buffer.from([0x88, 0]));
      socket.write(frameOf(Buffer.from(frame.subarray(6).map((byte, at) => byte ^ frame[2 + (at % 4)])).toString()));
    });
  });
}

/** Python that knows nothing of proxies. */
export const WEBSOCKET_CLIENT = String.raw`
import re, socket, ssl
def connect(host, port):
    return ssl.create_default_context().wrap_socket(socket.create_connection((host, port)), server_hostname=host)
class WebSocket:
    def __init__(self, host, port):
        self.socket = connect(host, port)
        self.socket.sendall(b'GET / HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n' % host.encode())
        self.file = self.socket.makefile('rb')
        assert b' 101 ' in self.file.readline()
        while self.file.readline().strip(): pass
    def receive(self):
        return self.file.read(self.file.read(2)[1]).decode()
    def ask(self, text):
        self.socket.sendall(bytes([0x81, 0x80 + len(text), 0, 0, 0, 0]) + text.encode())
        return self.receive()
`;
