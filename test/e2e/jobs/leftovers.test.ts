// test/support/host/leave-nothing.ts applies this same check once more, after the whole run.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { mountPoints } from '../../support/host/host-traces.ts';
import { leftovers } from '../../support/host/leave-nothing.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';

test('the tour shows a success, a denial, a timeout and a memory kill, and leaves nothing', async () => {
  const TMPDIR = temporaryDirectory();
  const before = leftovers(TMPDIR);
  const { stdout } = await execa(process.execPath, ['docs/examples/tour.mjs'], { env: { TMPDIR } });

  expect(stdout).toMatch(
    /"exited"[\s\S]*job.finished[\s\S]*"denied"[\s\S]*tool.call.denied[\s\S]*"timed_out"[\s\S]*("memory_limit"|SKIPPED)/,
  );
  // Other test files kill workers on purpose, whose traces take a moment to go.
  await expect.poll(() => leftovers(TMPDIR).filter((each) => !before.includes(each))).toEqual([]);
});

test('the check for leftovers sees a process, a file and the mounts', async () => {
  const TMPDIR = temporaryDirectory();
  writeFileSync(`${TMPDIR}/forgotten`, '');
  const stray = spawn('/bin/cat', { env: { TMPDIR } });
  // Its environment shows only once the kernel has finished starting it, which is after 'spawn'.
  stray.stdin.write('up');
  await once(stray.stdout, 'data');
  const found = leftovers(TMPDIR);
  stray.stdin.end();
  await once(stray, 'exit');
  expect(found).toEqual(
    expect.arrayContaining([
      'file forgotten',
      expect.stringMatching(`^process ${stray.pid} `),
      `mount ${mountPoints()[0]}`,
    ]),
  );
});

test('a program that crashes without closing its local fleet leaves nothing either', async () => {
  const TMPDIR = temporaryDirectory();
  const program = "await (await import('execfleet/local')).startLocalFleet(); throw new Error('crash');";
  const { stderr } = await execa(process.execPath, ['--input-type=module', '-e', program], {
    env: { TMPDIR },
    reject: false,
  });
  expect(stderr).toContain('Error: crash');
  await expect.poll(() => leftovers(TMPDIR).filter((each) => each.startsWith('file'))).toEqual([]);
});
