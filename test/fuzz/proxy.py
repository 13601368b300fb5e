"""Sends a job's proxy and name server damaged requests, handshakes and records. Arguments: host, port, seed, rounds."""
import contextlib
import itertools
import random
import socket
import ssl
import struct
import sys

HOST, PORT, SEED, ROUNDS = sys.argv[1], *map(int, sys.argv[2:])
chance = random.Random(SEED)
context = ssl.create_default_context()
PLACE = f'{HOST}:{PORT}'.encode()

CONNECT = b'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' % (PLACE, PLACE)
REQUESTS = [
    b'GET /a?b HTTP/1.1\r\nHost: %s\r\nAccept: */*\r\n\r\n' % PLACE,
    b'GET https://%s/a HTTP/1.0\r\n\r\n' % PLACE,
    b'HEAD /a HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' % PLACE,
    b'PUT /a HTTP/1.1\r\nHost: %s\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\nabc' % PLACE,
    b'POST /a HTTP/1.1\r\nHost: %s\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nA: b\r\n\r\n' % PLACE,
    b'GET /a HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x80\0\0\0\0' % PLACE,
    b'GET /a HTTP/1.1\r\nHost: %s\r\nExpect: other\r\n\r\n' % PLACE,
    b'GET /a HTTP/1.1\r\nHost: refused.test\r\n\r\n',
    CONNECT,
]
QUERY = b'\0\1\1\0\0\1\0\0\0\0\0\0' + b''.join(bytes([len(part)]) + part for part in HOST.encode().split(b'.')) + b'\0\0\1\0\1'
PIECES = [b'\r\n', b'\0', b' ', b':', b'%', b'[', b'\xff', b'\xc0\x0c', b'-1', b'9' * 30, b'a' * 70_000, b'Content-Length: 5\r\n']


def damaged(data):
    for _ in range(chance.choice([0, 1, 1, 2, 5])):
        at = chance.randrange(len(data) + 1)
        added = chance.choice([b'', chance.randbytes(1), chance.choice(PIECES)])
        data = data[:at] + added + data[at + chance.choice([0, 1, 1, 8, len(data)]):]
    return data


def requests():
    # Sound requests in an odd order are as likely to do harm.
    alter = chance.choice([damaged, bytes])
    return b''.join(alter(chance.choice(REQUESTS)) for _ in range(chance.choice([1, 2, 2, 3, 40])))


def client_hello():
    sent = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=HOST).do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()


def opened(by_name):
    if by_name:
        return socket.create_connection((HOST, PORT))
    connection = socket.create_connection(('127.0.0.1', 61080))
    connection.sendall(CONNECT)
    connection.recv(99)
    return connection


def attempt(layer, by_name, data, is_reset, waits):
    if layer == 'name':
        with socket.socket(type=socket.SOCK_DGRAM) as asker:
            asker.sendto(data[:2000], ('127.0.0.1', 53))
        return
    connection = socket.create_connection(('127.0.0.1', 61080)) if layer == 'proxy' else opened(by_name)
    if layer in ('inside', 'record'):
        connection = context.wrap_socket(connection, server_hostname=HOST)
    with connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', is_reset, 0))
        if layer == 'record':
            connection.sendall(REQUESTS[0])
            socket.socket.sendall(connection, data)
        else:
            connection.sendall(data)
        connection.settimeout(0.02)
        while waits and connection.recv(65536):
            pass


DATA = {
    'name': lambda: damaged(QUERY),
    'proxy': requests,
    'tunnel': requests,
    'inside': requests,
    'hello': lambda: damaged(client_hello()),
    'record': lambda: damaged(b'\x17\3\3\0\x20' + chance.randbytes(32)),
}

for layer, first, second in itertools.product(['inside', 'proxy'], REQUESTS, REQUESTS) if ROUNDS else []:
    with contextlib.suppress(OSError):
        attempt(layer, False, first + second, False, True)

for _ in range(ROUNDS):
    layer = chance.choice([*DATA, 'inside', 'inside'])
    with contextlib.suppress(OSError):
        attempt(layer, chance.random() < 0.5, DATA[layer](), chance.random() < 0.5, chance.random() < 0.6)

with context.wrap_socket(opened(True), server_hostname=HOST) as last:
    last.sendall(b'GET /well HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' % PLACE)
    print(last.makefile().read().split()[-1])
