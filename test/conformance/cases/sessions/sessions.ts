import assert from 'node:assert/strict';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { MIB } from '@execfleet/protocol';
import { Lease } from '@execfleet/sandbox';
import { beacon } from '../../../support/servers/beacon.ts';
import { assertOutcome, conforms, type Harness } from '../../harness.ts';
import { startLive, withSession } from '../../live.ts';
import { conformsInImages, imageOf } from '../images/images.ts';

export const conformsInSessions = (name: string, body: (harness: Harness) => Promise<void>, ...needs: string[]) =>
  conforms(name, body, 'native', ...needs);

const NAMES = 'cat /proc/[0-9]*/comm 2>/dev/null | grep -c';

conforms(
  'the docker back end says that it opens no session',
  async ({ verdictOn }) =>
    assert.match((await verdictOn({ openSession: {} })).error.message, /docker back end cannot open a session/),
  'docker',
);

conformsInSessions(
  "a session's jobs share its files and its background processes, which end with it",
  async (harness) => {
    const { output, run, writable } = harness;
    const { hold, started, ended: allDead } = beacon(writable);
    const session = await withSession(
      harness,
      { env: { A: 'a', B: 'b' }, cwd: '/tmp' },
      { withHost: true },
      async (inside) => {
        // It goes on writing to the output of a job that has ended.
        const left = await run(
          { shell: `echo kept > f; (${hold}; while echo noise; do date >> log; sleep 0.01; done) &` },
          inside,
        );
        assertOutcome(left, 'exited', 0);
        assert.equal(left.backgroundKilled, undefined);
        await started;
        const grows = 'n=$(cat log | wc -l); until [ $(cat log | wc -l) -gt $((n + 3)) ]; do sleep 0.01; done';
        assert.equal(
          await output({ shell: `${grows}; echo $A $B $PWD $(cat f)`, env: { B: 'own' } }, inside),
          'a own /tmp kept\n',
        );
        assert.equal(await output({ argv: ['cat'], stdin: 'given' }, inside), 'given');
        assert.equal(
          await output('ulimit -n; ls /proc/self/fd; ls /proc/1 2>/dev/null; true', inside),
          '4096\n0\n1\n2\n3\n',
        );
      },
    );
    await allDead;
    assert.equal(session.outcome, 'cancelled');
  },
);

conformsInSessions('a timeout or a cancel kills all that its job started, and nothing else', async (harness) => {
  const { output, writable } = harness;
  await withSession(harness, {}, { withHost: true }, async (inside) => {
    await output('sleep 900 >/dev/null 2>&1 &', inside);
    for (const how of ['timed_out', 'cancelled'] as const) {
      const { hold, started, ended } = beacon(writable);
      const daemon = `(trap '' TERM; ulimit -m 1000; setsid sh -c "${hold}; exec sleep 900" &) &`;
      const limits = { timeoutMs: how === 'timed_out' ? 1000 * harness.slowdown : 600_000, graceMs: 50 };
      const job = await startLive(harness, { shell: `${daemon} sleep 900`, limits }, inside);
      await started;
      if (how === 'cancelled') job.cancel();
      assertOutcome(await job.ended, how, null, 'SIGTERM');
      await ended;
      assert.equal(await output(`${NAMES} sleep`, inside), '1\n');
    }
  });
});

conformsInSessions(
  "a session's jobs run side by side, and each has its own usage and its own limit on CPU time",
  async (harness) => {
    const { run } = harness;
    const cpuMs = { busy: 0, others: 0 };
    const session = await withSession(harness, {}, {}, async (inside) => {
      const quiet = await startLive(harness, { argv: ['cat'], stdin: { open: true } }, inside);
      const orphan = 'import os, time\nif os.fork() == 0:\n  while True: pass\ntime.sleep(900)';
      const busy = await run({ python: orphan, limits: { cpuMs: 300 * harness.slowdown } }, inside);
      assert.equal(busy.outcome, 'cpu_limit');
      assert.ok(busy.usage.cpuMs >= 300, JSON.stringify(busy.usage));
      const large = await run({ python: 'x = bytearray(b"x") * (64 << 20)' }, inside);
      assert.ok(large.usage.peakMemoryBytes >= 64 * MIB);
      await quiet.endInput();
      const { usage } = await quiet.ended;
      assert.ok(usage.peakMemoryBytes < 32 * MIB, JSON.stringify(usage));
      Object.assign(cpuMs, { busy: busy.usage.cpuMs, others: large.usage.cpuMs + usage.cpuMs });
    });
    // However slow the host is, the jobs' times pass the session's only if the busy job's was counted twice.
    const countedTwice = cpuMs.busy + cpuMs.others - session.usage.cpuMs;
    assert.ok(countedTwice < cpuMs.busy / 2, JSON.stringify({ ...cpuMs, session: session.usage.cpuMs }));
  },
  'python3',
);

conformsInSessions(
  'a job that runs out of memory is killed, and its session goes on',
  async (harness) => {
    const { run, output } = harness;
    await withSession(harness, { limits: { memoryBytes: '64m' } }, {}, async (inside) => {
      await output('sleep 900 >/dev/null 2>&1 &', inside);
      assert.equal((await run({ python: 'x = bytearray(b"x") * (128 << 20)' }, inside)).outcome, 'memory_limit');
      const next = await run({ shell: `${NAMES} sleep; exit 137` }, inside);
      assert.deepEqual([next.outcome, next.stdout.text, next.limitsHit], ['exited', '1\n', undefined]);
    });
  },
  'memory',
  'python3',
);

conformsInSessions(
  "a job that signals every process harms neither its session nor the session's lease",
  async (harness) => {
    const { output, run, writable } = harness;
    const lease = new Lease(3_600_000);
    const session = await withSession(harness, {}, { withHost: true, lease }, async (inside, ended) => {
      await output('kill -9 -1; true', inside);
      const { hold, started, ended: allDead } = beacon(writable);
      const stopper = await startLive(
        harness,
        { shell: `${hold}; while :; do kill -STOP -1; done 2>/dev/null` },
        inside,
      );
      await started;
      const stuck = [
        run({ shell: `: ${'x'.repeat(MIB / 2)}; sleep 900` }, inside),
        run({ argv: ['sleep', '900'], files: { large: Buffer.alloc(8 * MIB) } }, inside),
      ];
      await delay(100);
      lease.expire();
      await Promise.all([allDead, ended]);
      for (const { outcome, error } of await Promise.all([
        stopper.ended,
        ...stuck,
        run({ operation: { kind: 'list' } }, inside),
      ]))
        assert.deepEqual([outcome, error?.code], ['failed', 'session_lost']);
    });
    assert.equal(session.outcome, 'worker_lost');
  },
);

conformsInSessions("a session's later jobs are confined as a plain job is", async (harness) => {
  const { output } = harness;
  const status =
    "grep -E '^(Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp:|SigBlk|SigIgn)' /proc/self/status; cat /proc/self/oom_score_adj";
  const forbidden = ['unshare -U true', 'kill -0 1', 'ls /proc/1/fd', 'cat /proc/1/environ', 'touch /usr/f'];
  const script = `${status}; ${forbidden.map((each) => `(${each}) >/dev/null 2>&1 && echo '${each}'`).join('; ')}; true`;
  const plain = await output(script);
  await withSession(harness, {}, {}, async (inside) => assert.equal(await output(script, inside), plain));
});

conformsInSessions(
  'without FilesystemDelete, no job of a session removes a file, and they still see each other',
  async (harness) => {
    const claims = { caps: ['ShellExecute' as const, 'FilesystemRead' as const, 'FilesystemWrite' as const] };
    await withSession(harness, {}, { claims }, async (inside) => {
      await harness.output('touch f; sleep 900 >/dev/null 2>&1 &', inside);
      assert.equal(
        await harness.output(`rm f 2>/dev/null; ls; until ${NAMES} sleep; do :; done | tail -1`, inside),
        'f\n1\n',
      );
    });
  },
  'landlock',
);

conformsInSessions(
  'a connection reaches a server in the session on either loopback address, and says so if there is none',
  async (harness) => {
    await withSession(harness, {}, {}, async (inside) => {
      const refused = await harness.run({ operation: { kind: 'connect', port: 7000 } }, inside);
      assert.deepEqual([refused.error?.code, refused.error?.errno], ['start_failed', 'ECONNREFUSED']);
      for (const address of ["'127.0.0.1', 7000)", "'::1', 7000), family=socket.AF_INET6"]) {
        const serve = `s = socket.create_server((${address}); print('up', flush=True); c = s.accept()[0]`;
        const server = await startLive(
          harness,
          { python: `import socket; ${serve}; c.sendall(c.makefile('rb').read().upper())` },
          inside,
        );
        await server.sees(/up/);
        const connection = await startLive(harness, { operation: { kind: 'connect', port: 7000 } }, inside);
        await connection.type('hello');
        await connection.endInput();
        await connection.sees(/^HELLO$/);
        assertOutcome(await connection.ended, 'exited', 0);
        await server.ended;
      }
    });
  },
  'python3',
);

conformsInSessions(
  'a pause stops every process, and a shell does not notice it',
  async (harness) => {
    const { writable } = harness;
    await withSession(harness, {}, { withHost: true }, async (inside) => {
      const shell = await startLive(harness, { argv: ['bash', '--norc'], pty: {} }, inside);
      await shell.type('sleep 900 & until grep -q sleep /proc/$!/comm; do :; done; kill -STOP $!; s=$!\r');
      await shell.type(
        `sh -c 'echo wri""ting; until [ -e /tmp/end ]; do echo >> ${writable}/paused; done'; echo code $? $(cut -d" " -f3 /proc/$s/stat)\r`,
      );
      await shell.sees(/writing/);
      await harness.output(`until [ -s ${writable}/paused ]; do :; done`, inside);
      for (let round = 0; round < 10; round++) {
        await inside.session.open.whilePaused(async () => {
          const before = readFileSync(`${writable}/paused`).length;
          await delay(10);
          assert.equal(readFileSync(`${writable}/paused`).length, before);
        });
      }
      await harness.output('touch /tmp/end', inside);
      assert.equal((await shell.sees(/code (\d+ \w)/))[1], '0 T');
    });
  },
  'bash',
);

conformsInSessions('a background process that takes the workspace past its quota ends the session', async (harness) => {
  const options = { workspace: harness.newWorkspace(), policy: { workspaces: { quota: '1m' } } };
  const elsewhere = `${options.workspace}-other`;
  writeFileSync(elsewhere, Buffer.alloc(8 * MIB));
  await withSession(harness, {}, options, async (inside, ended) => {
    const tooLarge = await harness.run({ operation: { kind: 'write' }, files: { f: Buffer.alloc(2 * MIB) } }, inside);
    assert.equal(tooLarge.error?.code, 'too_large');
    await harness.output('(sleep 1.5; head -c 4000000 /dev/zero > f; sleep 900) >/dev/null 2>&1 &', inside);
    // The disk's free space then shows nothing of what the session writes.
    rmSync(elsewhere);
    assert.equal((await ended).outcome, 'disk_limit');
  });
});

conformsInImages(
  "a root session's jobs share one copy of the image, its users and its new programs",
  async (harness) => {
    const { output, run, planFor } = harness;
    const options = { image: await imageOf(harness, { env: ['PATH=/opt/bin:/bin'] }) };
    await withSession(harness, { user: 'root' }, options, async (inside) => {
      const install =
        'mkdir -p /opt/bin; printf "#!/bin/sh\\necho new $(id -u)" > /opt/bin/tool; chmod +x /opt/bin/tool';
      const namespace = await output(`${install}; sleep 900 >/dev/null 2>&1 & readlink /proc/self/ns/user`, inside);
      assert.equal(await output({ argv: ['tool'] }, inside), 'new 0\n');
      assert.equal(await output('readlink /proc/self/ns/user', inside), namespace);
      assert.match(
        await output('cat /proc/self/status', inside),
        /^CapBnd:\t0+800001fb\n.*\nNoNewPrivs:\t1\nSeccomp:\t2$/m,
      );
      assert.equal((await run({ operation: { kind: 'write' }, files: { '/etc/added': 'text' } }, inside)).error, null);
      assert.equal(await output('stat -c %u /etc/added', inside), '0\n');

      // A program that has been replaced must not be recorded with the digest of the image's.
      const fileOf = async (program: string) => (await planFor({ argv: [program], session: 's' }, inside)).program.file;
      assert.ok(await fileOf('id'));
      await output('rm /bin/id; cp /opt/bin/tool /bin/id', inside);
      assert.equal(await fileOf('id'), undefined);
    });
    assert.equal((await run({ argv: ['tool'] }, options)).error?.errno, 'ENOENT');
  },
);

conformsInSessions(
  'a job starts in a session that is at its limit of processes, and no other job is said to have hit that limit',
  async (harness) => {
    const session = await withSession(harness, { limits: { processes: 4 } }, {}, async (inside) => {
      const shell = 'sleep 600 & sleep 600 & sleep 600 & echo full; read line';
      const filling = await startLive(harness, { shell, stdin: { open: true } }, inside);
      await filling.sees(/full/);
      assertOutcome(await harness.run({ argv: ['true'] }, inside), 'exited', 0);
      await filling.type('\n');
      assert.equal((await filling.ended).limitsHit, undefined);
    });
    assert.equal(session.limitsHit, undefined);
  },
  'pids',
);
