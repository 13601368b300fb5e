import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { e2bFleet, SDKS, transcript } from '../../support/fleet/e2b.ts';

describe.each(SDKS)('e2b %s', (_, { Sandbox, CommandExitError, InvalidArgumentError, NotFoundError, TimeoutError }) => {
  test('a command has its output, exit code, directory and variables, and is audited as it was written', async () => {
    const fleet = await e2bFleet();
    const { commands, files } = await Sandbox.create({ envs: { A: 'sandbox', B: 'sandbox' } });
    const script = 'echo "$A $B $PWD $HOME é"; [[ -n $BASH_VERSION ]] && echo oops >&2';
    expect(await commands.run(script, { envs: { B: 'own' } })).toEqual({
      ...{ exitCode: 0, error: undefined },
      ...{ stdout: 'sandbox own /home/user /home/user é\n', stderr: 'oops\n' },
    });
    const audited = (await fleet.jobEvents()).filter(({ kind }) => kind === 'tool.call.dispatched').at(-1);
    expect(audited?.payload).toMatchObject({ args: { argv: ['/bin/bash', '-c', '--', script], login: true } });

    await files.write('sub/run.sh', 'echo ran');
    await files.write('.profile', 'export FROM_PROFILE=yes');
    const inSub = await commands.run('pwd; . ./run.sh; echo $FROM_PROFILE; cat; id -u', { cwd: 'sub' });
    expect(inSub.stdout).toMatch(/^\/home\/user\/sub\nran\nyes\n[1-9]\d*\n$/);
    expect((await commands.run('pwd', { cwd: '/', user: 'user', timeoutMs: 0 })).stdout).toBe('/\n');
    expect((await commands.run('', { timeoutMs: 2 ** 31 - 1 })).exitCode).toBe(0);

    const failure = await commands.run('echo before; exit 3').catch((error) => error);
    expect(failure).toBeInstanceOf(CommandExitError);
    expect(failure).toMatchObject({ exitCode: 3, stdout: 'before\n', error: 'exit status 3' });
    await expect(commands.run('true', { cwd: '/nowhere' })).rejects.toThrow(InvalidArgumentError);
    await expect(commands.run('true', { user: 'ada' })).rejects.toThrow(/"user" and "root"/);
    await expect(commands.run('true', { user: 'root' })).rejects.toThrow(/root: true/);
  });

  test('output is streamed, and arrives whole however much there is', async () => {
    await e2bFleet();
    const { commands } = await Sandbox.create();
    const [out, err] = [transcript(), transcript()];
    const handle = await commands.run('echo one; echo two >&2; read line; echo "got $line"; wc -c', {
      ...{ background: true, stdin: true, onStdout: out.add, onStderr: err.add },
    });
    await Promise.all([out.until('one'), err.until('two')]);
    await commands.sendStdin(handle.pid, 'this\n');
    await out.until('got this');
    await commands.sendStdin(handle.pid, 'x'.repeat(3_000_000));
    await commands.closeStdin(handle.pid);
    expect((await handle.wait()).stdout).toBe('one\ngot this\n3000000\n');

    const { stdout, stderr } = await commands.run('seq 1000000; seq 1000000 | md5sum >&2');
    expect(stderr).toContain(createHash('md5').update(stdout).digest('hex'));
  });

  test('a background command can be listed, left, joined again and killed', async () => {
    await e2bFleet();
    const { commands, sandboxId } = await Sandbox.create();
    const first = transcript();
    const script = 'echo early; while read line; do echo "<$line>"; done';
    const handle = await commands.run(script, { background: true, stdin: true, envs: { A: 'b' }, onStdout: first.add });
    await first.until('early');
    await handle.disconnect();
    const { pid } = handle;
    expect(await commands.list()).toEqual([
      { pid, cmd: '/bin/bash', args: ['-l', '-c', script], envs: { A: 'b' }, cwd: '/home/user' },
    ]);

    const other = (await Sandbox.connect(sandboxId)).commands;
    const second = transcript();
    const joined = await other.connect(pid, { onStdout: second.add });
    await other.sendStdin(pid, 'late\n');
    await second.until('<late>');
    expect(await other.kill(pid)).toBe(true);
    expect(await other.list()).toEqual([]);
    await expect(joined.wait()).rejects.toMatchObject({ exitCode: -1, error: 'signal: killed', stdout: '<late>\n' });
    expect(await other.kill(pid)).toBe(false);
    await expect(other.connect(pid)).rejects.toThrow(NotFoundError);

    const deaf = await commands.run('sleep 600', { background: true });
    await expect(commands.sendStdin(deaf.pid, 'x')).rejects.toThrow(/stdin: true/);
    expect(await deaf.kill()).toBe(true);
  });

  test('a command ends at its timeout, and what another leaves behind goes on', async () => {
    await e2bFleet();
    const { commands } = await Sandbox.create();
    await commands.run('nohup sleep 600 >/dev/null 2>&1 & echo $! > pid');
    await expect(commands.run('sleep 600', { timeoutMs: 300 })).rejects.toThrow(TimeoutError);
    await expect.poll(() => commands.list()).toEqual([]);
    const late = await commands.run('exec > >(tee log); echo logged; (sleep 0.05; echo late) &');
    expect(late.stdout).toBe('logged\nlate\n');
    expect((await commands.run('sleep 600 & echo started')).stdout).toBe('started\n');
    expect((await commands.run('kill -0 $(cat pid) && echo alive')).stdout).toBe('alive\n');
  });

  test("an operator's cancel is no exit code", async () => {
    const fleet = await e2bFleet();
    const handle = await (await Sandbox.create()).commands.run('sleep 600', { background: true });
    await fleet.job((await fleet.sessions())[0]?.jobs?.[0] ?? '').cancel();
    const error = await handle.wait().catch((thrown) => thrown);
    expect([error.message, error.exitCode]).toEqual([expect.stringContaining('was cancelled'), undefined]);
  });

  test('the guard refuses a command before it starts, also in the background', async () => {
    const tools = { exec: { custom_deny_patterns: ['forbidden-word'] } };
    const fleet = await e2bFleet({ policy: { commands: [{ name: '*', capabilities: [] }], tools } });
    const { commands, files } = await Sandbox.create();
    await expect(commands.run('touch forbidden-word', { background: true })).rejects.toThrow(/permission_denied/);
    expect(await files.list('.')).toEqual([]);
    expect((await fleet.jobEvents()).filter(({ kind }) => kind === 'tool.call.denied')).toHaveLength(1);
  });

  test('a terminal takes input, changes its size, and can be joined and killed', async () => {
    await e2bFleet();
    const { pty } = await Sandbox.create();
    const [screen, second] = [transcript(), transcript()];
    const type = (pid: number, text: string) => pty.sendInput(pid, Buffer.from(text));
    const terminal = await pty.create({ cols: 100, rows: 30, onData: screen.add, envs: { A: 'b' }, cwd: '/tmp' });
    await type(terminal.pid, 'PS1=pro""mpted; echo "$(stty size) $TERM $A $PWD"\n');
    await screen.until('30 100 xterm-256color b /tmp');
    // Before its prompt, readline could undo a change of size.
    await screen.until('prompted');
    await pty.resize(terminal.pid, { cols: 50, rows: 10 });
    await terminal.disconnect();
    const joined = await pty.connect(terminal.pid, { onData: second.add });
    await type(terminal.pid, 'stty size; exit 0\n');
    expect((await joined.wait()).exitCode).toBe(0);
    expect(second.text).toContain('10 50');

    const other = await pty.create({ cols: 80, rows: 24, onData() {} });
    expect([await pty.kill(other.pid), await pty.kill(other.pid)]).toEqual([true, false]);
  });

  test("the SDK's git helpers work", async () => {
    await e2bFleet();
    const { git, files } = await Sandbox.create();
    await git.init('/home/user/repo', { initialBranch: 'main' });
    await files.write('repo/a.txt', 'a');
    await git.add('/home/user/repo');
    await git.commit('/home/user/repo', 'first', { authorName: 'tester', authorEmail: 'tester@example.com' });
    expect(await git.status('/home/user/repo')).toMatchObject({ currentBranch: 'main', isClean: true });
  });
});
