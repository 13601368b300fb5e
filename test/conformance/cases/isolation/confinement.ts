import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { namespaceOf } from '../../../support/host/host-traces.ts';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms } from '../../harness.ts';

const statusOf = (...fields: string[]) => `grep -E '^(${fields.join('|')}):' /proc/self/status | cut -f2`;

conforms('each job has namespaces of its own', async ({ output }) => {
  const kinds = ['pid', 'mnt', 'ipc', 'uts', 'net', 'cgroup'];
  const inside = (await output({ argv: ['readlink', ...kinds.map((kind) => `/proc/self/ns/${kind}`)] }))
    .trim()
    .split('\n');
  assert.equal(inside.length, kinds.length);
  assert.deepEqual(
    kinds.filter((kind) => inside.includes(namespaceOf('self', kind))),
    [],
  );
  assert.equal(await output('uname -n; cut -d: -f3 /proc/self/cgroup | sort -u'), 'sandbox\n/\n');
});

conforms('the job is not root, neither inside nor on the host', async ({ run, sandbox, writable, processes }) => {
  const { wait, started, release } = beacon(writable);
  const running = run({ shell: `id -u; id -g; ${wait}` }, { withHost: true });
  await started;
  const job = processes().findLast(({ name }) => name === 'sh');
  const onHost = readFileSync(`/proc/${job?.pid}/status`, 'utf8');
  release();
  assert.equal((await running).stdout.text, '65532\n65532\n');
  assert.notEqual(sandbox.isolation.uid, 0);
  assert.match(onHost, new RegExp(`^Uid:(\\t${sandbox.isolation.uid}){4}$`, 'm'));
  if (process.getuid?.() === 0) assert.match(onHost, /^Groups:\s*(65532 )?$/m);
});

conforms('the job has no capability in any set, and cannot gain one', async ({ output }) => {
  assert.equal(await output(statusOf('Cap...', 'NoNewPrivs')), `${'0000000000000000\n'.repeat(5)}1\n`);
});

conforms('the job leads a new session with no terminal', async ({ output }) => {
  assert.equal(await output("echo $$ $(cut -d' ' -f6,7 /proc/$$/stat); ! (: < /dev/tty) 2>/dev/null"), '2 2 0\n');
});

conforms('no signal is blocked or ignored', async ({ output }) => {
  const status = await output({ argv: ['cat', '/proc/self/status'] });
  assert.match(status, /^SigBlk:\t0+\nSigIgn:\t0+$/m);
});

conforms('no descriptor is open but stdio', async ({ output }) => {
  // The fourth is the directory that ls is reading.
  assert.equal(await output({ argv: ['ls', '/proc/self/fd'] }), '0\n1\n2\n3\n');
});

conforms('PID 1 reaps orphans', async ({ output }) => {
  await output('orphan=$(sleep 0 >/dev/null & echo $!); while test -e /proc/$orphan; do sleep 0.01; done');
});

conforms(
  'the job cannot signal or inspect PID 1',
  async ({ output }) => {
    const python = `
import ctypes, os, resource, signal
def allowed(act):
    try: return act() != -1
    except OSError: return False
print([name for name, act in {
    'kill': lambda: os.kill(1, signal.SIGCHLD),
    'look': lambda: os.listdir('/proc/1/fd'),
    'trace': lambda: ctypes.CDLL(None).ptrace(0x4206, 1, 0, 0),
    'limit': lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)),
    'slow': lambda: os.setpriority(os.PRIO_PROCESS, 1, 19),
    'pin': lambda: os.sched_setaffinity(1, {0}),
}.items() if allowed(act)])`;
    assert.equal(await output({ python }), '[]\n');
  },
  'python3',
);

conforms('a job that signals all that it can reaches only itself', async ({ run }) => {
  assertOutcome(await run({ shell: 'sleep 900 & kill -KILL -1; kill -KILL 0' }), 'signaled', null, 'SIGKILL');
});

conforms(
  "loopback works, and is the job's own",
  async ({ output }) => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const python = `
import socket
print([name for _, name in socket.if_nameindex() if name.startswith(('lo', 'e', 'w')) and name != 'erspan0'])
print(socket.socket().connect_ex(('127.0.0.1', ${(server.address() as AddressInfo).port})) != 0)
own = socket.create_server(('localhost', 0))
socket.create_connection(own.getsockname()).send(b'hi')
print(own.accept()[0].recv(2))`;
    assert.equal(await output({ python }).finally(() => server.close()), "['lo']\nTrue\nb'hi'\n");
    assert.equal(await output('tail -n +2 /proc/net/route'), '');
  },
  'python3',
);

// Each call is one that, without the filter, would succeed or fail in another way.
conforms(
  'seccomp refuses mounts, namespaces, keys, bpf, io_uring and vsock',
  async ({ output }) => {
    const numbers =
      process.arch === 'x64'
        ? [165, 272, 56, 250, 321, 298, 323, 41, 308]
        : [40, 97, 220, 219, 280, 241, 282, 198, 268];
    const python = `
import ctypes, errno
mount, unshare, clone, keyctl, bpf, perf, userfaultfd, socket, setns = ${JSON.stringify(numbers)}
libc = ctypes.CDLL(None, use_errno=True)
def call(*args):
    failed = libc.syscall(*map(ctypes.c_long, args + (0,) * (7 - len(args)))) == -1
    return errno.errorcode[ctypes.get_errno()] if failed else 'allowed'
NEWUSER, FS, BAD = 0x10000000, 0x200, 1
print(call(mount, BAD, BAD, BAD), call(428, -1, BAD), call(setns, -1), call(clone, NEWUSER | FS), call(unshare, NEWUSER),
      call(keyctl, 0, -2), call(bpf, 9999), call(perf, BAD, 0, 0, 0, 1 << 20), call(userfaultfd, 1))
print(call(435), call(425, 1, BAD), call(457, BAD))
print(call(socket, 40, 1), call(socket, 38, 5), call(socket, 16, 3, 12), call(unshare, FS), call(socket, 16, 3, 0))`;
    assert.deepEqual((await output({ python })).trim().split('\n'), [
      Array(9).fill('EPERM').join(' '),
      'ENOSYS ENOSYS ENOSYS',
      'EAFNOSUPPORT EAFNOSUPPORT EPROTONOSUPPORT allowed allowed',
    ]);
  },
  'python3',
);

conforms(
  'exactly the listed system calls are refused',
  async ({ output }) => {
    // A second filter sends each marked call to a tracer. There is none, so no call is made, and any refusal comes first.
    const python = `
import ctypes, errno, struct
libc, MARK = ctypes.CDLL(None, use_errno=True), 0x5eccca11
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *each) for each in
    [(0x20, 0, 0, 56), (0x15, 0, 1, MARK), (6, 0, 0, 0x7ff00000), (6, 0, 0, 0x7fff0000)]))
assert libc.prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
# Go on only if the mark works: getpid would otherwise succeed.
assert libc.syscall(*map(ctypes.c_long, (39, 0, 0, 0, 0, 0, MARK))) == -1 and ctypes.get_errno() == errno.ENOSYS
def refused(first):
    # Two calls for the kernel's own probes pass every filter.
    for number in sorted(set(range(1024)) - {335, 336}):
        libc.syscall(*map(ctypes.c_long, (number, first, 0, 0, 0, 0, MARK)))
        if ctypes.get_errno() == errno.EPERM: yield number
always = list(refused(0))
print(*always)
for first in 1, 0x20000: print(*(number for number in refused(first) if number not in always))`;
    assert.deepEqual((await output({ python })).trim().split('\n'), [
      '103 134 154 155 161 163 165 166 167 168 169 172 173 175 176 179 246 248 249 250 298 300 304 308 313 320 321 323 428 429 430 431 432 433 442 443',
      // On init, and for a mount namespace.
      '62 129 200 234 297 302 434',
      '56 272',
    ]);
  },
  'python3',
  'x64',
  'native',
);

conforms(
  'a call through the 32-bit ABI kills the job',
  async ({ run }) => {
    // mov eax, 20 (getpid); int 0x80; ret
    const python = `
import ctypes, mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex('b814000000cd80c3'))
print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))())`;
    const { outcome, signal } = await run({ python });
    // A kernel built without that ABI faults instead.
    assert.match(`${outcome} ${signal}`, /^signaled SIG(SYS|SEGV)$/);
  },
  'python3',
  'x64',
);
