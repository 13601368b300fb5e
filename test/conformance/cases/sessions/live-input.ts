import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { MIB, sha256 } from '@execfleet/protocol';
import { assertOutcome, conforms } from '../../harness.ts';
import { startLive } from '../../live.ts';

const OPEN = { open: true as const };

conforms('an open stdin is written while the job runs, in any amount, and then closed', async (harness) => {
  const job = await startLive(harness, { shell: 'read -r a; echo "got $a"; sha256sum', stdin: OPEN });
  await job.type('one\n');
  await job.sees(/got one\n/);
  const data = randomBytes(2 * MIB);
  for (let at = 0; at < data.length; at += MIB / 4)
    assert.equal(await job.write(data.subarray(at, at + MIB / 4)), true);
  await job.endInput();
  await job.sees(new RegExp(sha256(data)));
  assertOutcome(await job.ended, 'exited', 0);
  assert.equal(await job.type('late'), false);
});

conforms('a job that does not read its input still gets its signal, and its timeout', async (harness) => {
  const flood = Buffer.alloc(MIB / 4);
  const deaf = await startLive(harness, { shell: 'echo up; sleep 900', stdin: OPEN });
  const unread = deaf.write(flood);
  await deaf.sees(/up/);
  deaf.signal('SIGUSR1');
  assertOutcome(await deaf.ended, 'signaled', null, 'SIGUSR1');
  assert.equal(await unread, false);

  const slow = await startLive(harness, { argv: ['sleep', '900'], stdin: OPEN, limits: { timeoutMs: 200 } });
  void slow.write(flood);
  assertOutcome(await slow.ended, 'timed_out', null, 'SIGTERM');
  assert.equal(await harness.output('echo next'), 'next\n');
});

conforms(
  'a terminal has a size that can change, Ctrl-C, job control and Ctrl-D',
  async (harness) => {
    const job = await startLive(harness, {
      argv: ['bash', '--norc'],
      pty: { cols: 100, rows: 30 },
      env: { PS1: 'ready> ' },
    });
    await job.sees(/ready> /);
    await job.type('stty size; echo $TERM $(tty) > /dev/tty\r');
    await job.sees(/30 100\r\nxterm-256color \/dev\/pts\/\d/);
    // Before its prompt, readline writes back the size that it has just read, and could undo the change.
    await job.sees(/ready> /);
    job.resize({ cols: 50, rows: 10 });
    await job.type('stty size; sh -c "echo sleep""ing; exec sleep 900"\r');
    await job.sees(/10 50\r\nsleeping/);
    await job.type('\x1a');
    await job.sees(/Stopped.*ready> /s);
    // `wait` can return while bash still takes the job for stopped, and Ctrl-D is then refused.
    await job.type('kill -9 %1; disown -a; sh -c "echo ag""ain; exec sleep 900"\r');
    await job.sees(/again/);
    await job.type('\x03');
    await job.sees(/ready> /);
    await job.type('echo code $?; (exit 3)\r');
    await job.sees(/code 130.*ready> /s);
    await job.endInput();
    assertOutcome(await job.ended, 'exited', 3);
  },
  'bash',
);

conforms('all that a job wrote to its terminal arrives, however quickly it ends', async ({ run }) => {
  const { stdout } = await run({ shell: 'seq 20000', pty: {} });
  assert.equal(stdout.text, Array.from({ length: 20_000 }, (_, at) => `${at + 1}\r\n`).join(''));
});

conforms(
  'a prompt that ends like the start of a secret is not held back, and the secret is still masked',
  async (harness) => {
    const hooks = { secrets: ['> canary-value'] };
    const job = await startLive(
      harness,
      { shell: 'printf "name> "; read -r _; echo "> canary-value"', pty: {} },
      { hooks },
    );
    await job.sees(/name> /);
    await job.type('\r');
    assert.match((await job.ended).stdout.text, /^name> \r\n\*{14}\r\n$/);
  },
);
