// A launcher's jobs share its templates, and one subject's share a network namespace while none has used it.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Lease } from '@execfleet/sandbox';
import { eventually } from '../../../support/host/host-traces.ts';
import { conforms, type Harness, NO_AUDIT, type RunOptions } from '../../harness.ts';

// Neither opens a socket nor starts a program that would.
const COUNTERS =
  'cd /proc/net; head -1 sockstat; cat dev snmp snmp6 netstat tcp tcp6 udp unix ip6_flowlabel rt6_stats ipv6_route 2>/dev/null; :';
const ROOT =
  'ls -A / /tmp /workspace /dev /dev/shm /dev/pts; cut -d " " -f 5,6 /proc/self/mountinfo | sort; cat /proc/sysvipc/*';

const PROBE = `import socket
print(socket.socket(socket.AF_UNIX).getsockopt(socket.SOL_SOCKET, 71, 8).hex())`;

/** The kernel never gives two network namespaces one cookie. */
const networkOf = ({ output }: Harness, options?: RunOptions) => output({ python: PROBE }, options);

/** Resolves to a network namespace that has just served two jobs in a row. */
async function sharedNetwork(harness: Harness, options?: RunOptions): Promise<string> {
  for (let [earlier, tries] = ['', 0]; tries < 20; tries++) {
    const network = await networkOf(harness, options);
    if (network === earlier) return network;
    earlier = network;
  }
  assert.fail('no network namespace was ever kept');
}

async function alone<Value>(harness: Harness, use: (own: Harness) => Promise<Value>): Promise<Value> {
  const own = await harness.openAnother();
  return use(own).finally(own.close);
}

conforms(
  'whatever a job does on its network, the next finds one that looks new',
  (shared) =>
    alone(shared, async (harness) => {
      const unused = await harness.output(COUNTERS);
      const uses = [
        's = socket.create_server(("127.0.0.1", 9000)); c = socket.create_connection(("127.0.0.1", 9000)); s.accept()[0].close()',
        'socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 9))',
        'socket.socket().connect_ex(("192.0.2.1", 80))',
        'socket.socket(socket.AF_INET6).connect_ex(("2001:db8::1", 80))',
        'socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).connect(("::1", 9))',
        'socket.socket(type=socket.SOCK_DGRAM).connect(("127.0.0.1", 9))',
        'a, b = socket.socketpair(); a.bind("\\0name"); socket.send_fds(a, [b"x"], [a.fileno(), b.fileno()])',
      ];
      for (const use of uses) {
        await sharedNetwork(harness);
        await harness.run({ python: `import socket\n${use}` });
        assert.equal(await harness.output(COUNTERS), unused, use);
      }
    }),
  'python3',
  'native',
);

conforms(
  'a job that leaves its proxy unused keeps its network namespace, however slow the worker is to close the proxy',
  (shared) =>
    alone(shared, async (harness) => {
      const policy = { hosts: ['allowed.invalid'] };
      // The job ends, and the launcher looks at the namespace, while the worker is held up.
      const onOutput = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
      await sharedNetwork(harness, { policy, hooks: { onOutput } });
    }),
  'python3',
  'native',
);

conforms(
  'each subject keeps a network namespace of its own, and more subjects than are kept never share one',
  (shared) =>
    alone(shared, async (harness) => {
      const networkFor = (sub: string) => networkOf(harness, { claims: { sub } });
      await eventually(async () => {
        const [a, b, aAgain, bAgain] = [
          await networkFor('a'),
          await networkFor('b'),
          await networkFor('a'),
          await networkFor('b'),
        ];
        assert.deepEqual([aAgain, bAgain], [a, b]);
      });
      const owners = new Map<string, string>();
      for (const sub of 'abcdefghijklmnopqrab') {
        const network = await networkFor(sub);
        assert.equal(owners.get(network) ?? sub, sub);
        owners.set(network, sub);
      }
    }),
  'python3',
  'native',
);

conforms(
  'a copy of a template shows nothing that the last job left, and none of its mounts',
  (shared) =>
    alone(shared, async (harness) => {
      const first = await harness.output(ROOT);
      const litter = `import ctypes, os
for place in "/tmp", "/workspace", "/dev/shm": open(place + "/left", "w")
os.openpty(); ctypes.CDLL(None).shmget(7, 4096, 0o1666)
assert not any(os.access(place, os.W_OK) for place in ("/", "/etc", "/dev", "/usr"))
assert os.sched_getscheduler(0) == os.SCHED_OTHER`;
      await sharedNetwork(harness);
      await harness.output({ python: litter });
      assert.equal(await harness.output(ROOT), first);
      for (const options of [{ withHost: true }, { workspace: harness.newWorkspace() }]) {
        await harness.output({ python: litter }, options);
        assert.equal(await harness.output(ROOT), first);
      }
    }),
  'python3',
  'native',
);

conforms(
  'jobs that take turns in a launcher each get the certificates that their own rules call for, and cannot change them',
  (shared) =>
    alone(shared, async (harness) => {
      const shell = 'rm -f /dev/egress/*; touch /dev/egress/bundle.pem; grep -c BEGIN /dev/egress/bundle.pem; :';
      const hosts = ['one.invalid', 'other.invalid'];
      const countWith = async (inspect_tls?: true | string[]) =>
        Number(await harness.output(`{ ${shell}; } 2>/dev/null`, { policy: { hosts, inspect_tls } }));
      for (let round = 0; round < 2; round++) {
        const [some, all, none] = [await countWith(hosts.slice(1)), await countWith(true), await countWith()];
        assert.deepEqual([some > 1, all, none], [true, 1, 0]);
      }
    }),
  'native',
);

conforms(
  'a job sees a system file that the host has replaced since its template was built',
  async ({ base, open, planFor }) => {
    const file = join(base, 'settings', 'file');
    mkdirSync(join(base, 'settings'));
    writeFileSync(file, 'old');
    const sandbox = await open({ systemPaths: [file] });
    try {
      // The job's own /tmp would cover the file.
      const plan = await planFor({ argv: ['cat', file] });
      const mounts = 'mounts' in plan ? plan.mounts.filter(({ kind }) => kind === 'system') : [];
      const read = async () =>
        (await sandbox.run({ ...plan, mounts, cwd: '/' }, new Lease(600_000), NO_AUDIT)).stdout.text;
      assert.equal(await read(), 'old');
      writeFileSync(`${file}.new`, 'new');
      renameSync(`${file}.new`, file);
      await eventually(async () => assert.equal(await read(), 'new'));
    } finally {
      await sandbox.close();
    }
  },
  'host',
);

conforms(
  "a small setting of the host's costs a job no mount, and has the host's bytes and time",
  async ({ output }) => {
    const shell = 'sha256sum /etc/ld.so.conf; stat -c "%a %.9Y" /etc/ld.so.conf';
    assert.equal(await output(shell), execSync(shell, { encoding: 'utf8' }));
    assert.doesNotMatch(await output('cat /proc/self/mountinfo'), /ld\.so\.conf /);
  },
  'host',
  'native',
);
