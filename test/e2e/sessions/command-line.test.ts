import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { BIN, parseLines } from '../../support/fleet/cli.ts';
import { fleetOnHost } from '../../support/fleet/fleet.ts';
import { serving } from '../../support/fleet/sessions.ts';

/** Runs the command line with a real terminal as its own. */
function inTerminal(dir: string, ...args: string[]) {
  const source = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
  const subprocess = execa('python3', ['-c', source, process.execPath, BIN, ...args], {
    env: { EXECFLEET_DIR: dir },
    reject: false,
  });
  onTestFinished(() => void subprocess.kill());
  let unmatched = '';
  subprocess.stdout.on('data', (chunk) => {
    unmatched += chunk;
  });
  async function type(keys: string, expected?: RegExp) {
    subprocess.stdin.write(keys);
    if (!expected) return;
    await expect.poll(() => unmatched).toMatch(expected);
    const match = expected.exec(unmatched);
    unmatched = unmatched.slice(match.index + match[0].length);
  }
  return { type, ended: subprocess };
}

const PROMPT = /\$ $/;

test('run -it gives a shell with Ctrl-C and job control, and exits as it does', async () => {
  const { fleet } = await fleetOnHost();
  const { type, ended } = inTerminal(fleet.dir, 'run', '-it', '--', 'bash', '--norc');
  await type('', PROMPT);
  await type(`python3 -c 'import time; print(6 * 7); time.sleep(900)'\r`, /42\r\n/);
  await type('\x1a', /Stopped/);
  await type('fg\r', /fg\r\n.*sleep\(900\)'\r\n/s);
  await type('\x03', /KeyboardInterrupt.*\$ $/s);
  await type('exit 7\r');
  expect((await ended).exitCode).toBe(7);
});

test('run -i passes a pipe on as it comes', async () => {
  const { cli } = await fleetOnHost();
  const running = cli(['run', '-i', '--', 'cat'], { input: undefined });
  running.stdin.write('one\n');
  running.stdout.once('data', () => running.stdin.end('two\n'));
  expect(await running).toMatchObject({ exitCode: 0, stdout: 'one\ntwo\n' });
});

test('a session is opened, used, forwarded, left, attached again, extended and closed', async () => {
  const { fleet, cli, started } = await fleetOnHost();
  const id = (await cli(['session', 'open', '--idle', '10m', '-e', 'A=given'])).stdout.trim();
  await cli(['run', '--session', id, '--shell', '--', `echo $A > index.html; ${serving(8000).shell}`]);
  const forward = await started(['session', 'forward', id, '0:8000'], /127\.0\.0\.1:\d+\n/, 'stdout');
  expect(await (await fetch(`http://${forward.match[0].trim()}`)).text()).toBe('given\n');

  const first = inTerminal(fleet.dir, 'session', 'attach', id);
  await first.type('', PROMPT);
  await first.type('B=kept; echo $((6 * 7))\r', /42\r\n/);
  await first.type('~.', /the terminal goes on/);
  expect((await first.ended).exitCode).toBe(0);
  const second = inTerminal(fleet.dir, 'session', 'attach', id);
  await second.type('', /42\r/);
  await second.type('echo $B.\r', /kept\./);

  expect((await cli(['session', 'extend', id, '--idle', '20m'])).exitCode).toBe(0);
  expect(parseLines((await cli(['session', 'list', '--json'])).stdout)).toMatchObject([{ id, idleMs: 1_200_000 }]);
  expect(JSON.parse((await cli(['session', 'close', id])).stdout)).toMatchObject({ ok: true, endedBy: 'close' });
  expect(await second.ended).toMatchObject({ exitCode: 125, stdout: expect.stringContaining('session_lost') });
  for (const { exitCode, stderr } of [await forward.subprocess, await cli(['run', '--session', id, '--', 'true'])])
    expect([exitCode > 0, stderr]).toEqual([true, expect.stringContaining('has ended')]);
});
