import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { watching } from '../../support/fleet/sessions.ts';
import { beacon } from '../../support/servers/beacon.ts';

const LOST = { outcome: 'failed', error: { code: 'session_lost' } };

test('a stopping worker ends an idle session at once, and a busy one when its job has finished', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess } = await worker();
  const [idle, busy] = [await fleet.openSession(), await fleet.openSession()];
  const [background, finishing] = [beacon(host.path), beacon(host.path)];
  await idle.run({ shell: `(${background.hold}; sleep 900) >/dev/null 2>&1 &` });
  const job = await busy.submit({ shell: finishing.wait });
  await Promise.all([background.started, finishing.started]);

  subprocess.kill('SIGTERM');
  expect((await idle.result()).outcome).toBe('worker_lost');
  await background.ended;
  const late = await busy.submit({ argv: ['true'] });
  finishing.release();
  expect(await job.result()).toMatchObject({ ok: true });
  expect(await late.result()).toMatchObject({ ...LOST, attempt: 0 });
  expect([(await busy.result()).outcome, (await subprocess).exitCode]).toEqual(['worker_lost', 0]);
});

test('a session is judged by the policy as it is now, and gets no job once that has taken its mount away', async () => {
  const { host, fleet, worker } = await fleetOnHost({ concurrency: 0 });
  const { subprocess, printed } = await worker('--policy', host.policyFile);
  const session = await fleet.openSession();
  async function reload(changes: object, done: RegExp) {
    writeFileSync(host.policyFile, JSON.stringify({ ...host.policy, ...changes }));
    subprocess.kill('SIGHUP');
    await printed(done);
  }

  await reload({ commands: [{ name: 'ls', capabilities: [] }] }, /reloaded the policy/);
  const outcomes = await Promise.all(
    [['ls', host.path], ['true']].map(async (argv) => (await session.run({ argv })).outcome),
  );
  expect(outcomes).toEqual(['exited', 'denied']);
  await reload({ mounts: [] }, /reloaded the policy.*reloaded the policy/s);
  expect((await session.run({ argv: ['ls'] })).error.message).toContain('the policy no longer allows');
  await expect(session.read(`${host.path}/a`)).rejects.toMatchObject({ code: 'permission_denied' });
  expect((await session.close()).ok).toBe(true);
});

test('a snapshot fails, and is not kept, if a process goes on during it', async () => {
  const { fleet } = await fleetOnHost();
  const session = await fleet.openSession({ workspace: 'w' });
  // Many timers that each send SIGCONT once. One that repeats would stop for good if SIGSTOP discarded its signal.
  const python = `import ctypes, struct
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
for at in range(1, 1000):
    assert libc.timer_create(1, struct.pack('qii48x', 0, 18, 0), ctypes.byref(timer)) == 0
    libc.timer_settime(timer, 0, struct.pack('4q', 0, 0, *divmod(at * 30_000_000, 10 ** 9)), None)
import signal, time
signal.signal(signal.SIGCONT, lambda *_: None)
print('up', flush=True)
time.sleep(900)`;
  await session.run({ shell: 'head -c 100M /dev/urandom > big' });
  await watching(await session.spawn({ python }))(/up/);
  await expect(fleet.workspace('w').snapshot()).rejects.toThrow('kept paused');
  expect(await fleet.snapshots()).toEqual([]);
});

test('a session with many processes and many jobs near their CPU limits keeps its lease', async () => {
  const { fleet, worker } = await fleetOnHost({ concurrency: 0 });
  await worker('--lease', '3s', '--memory-budget', '8g');
  const session = await fleet.openSession({ limits: { memoryBytes: '1g' } });
  await session.run({ shell: 'for i in $(seq 800); do sleep 900 & done >/dev/null 2>&1' });
  const jobs = Array.from({ length: 100 }, () => session.run({ argv: ['sleep', '8'], limits: { cpuMs: 100 } }));
  const busy = session.run({ shell: 'while :; do :; done', limits: { cpuMs: 1000 } });
  expect(new Set((await Promise.all(jobs)).map(({ outcome }) => outcome))).toEqual(new Set(['exited']));
  expect([(await busy).outcome, (await session.close()).ok]).toEqual(['cpu_limit', true]);
});
