import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { e2bFleet, interpreter, transcript } from '../../support/fleet/e2b.ts';

const { Sandbox, NotFoundError, TimeoutError } = interpreter;

test('code keeps its state, and has output, values and errors', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create({ envs: { A: 'sandbox' } });
  const first = await sandbox.runCode('import os, sys\nx = 20\nprint("é" * 50000)\nprint("err", file=sys.stderr)');
  expect([first.logs.stdout.join(''), first.logs.stderr.join('')]).toEqual([`${'é'.repeat(50_000)}\n`, 'err\n']);
  expect(first).toMatchObject({ results: [], error: undefined, executionCount: 1 });
  expect(await sandbox.runCode('x += 1\nx * 2')).toMatchObject({ text: '42', executionCount: 2 });
  expect((await sandbox.runCode('{"a": [1, None]}')).results[0]?.json).toEqual({ a: [1, null] });

  expect((await sandbox.runCode('"x" * 3_000_000')).text).toHaveLength(3_000_000);
  const chatter = 'import threading\nt = threading.Thread(target=lambda: [print(n) for n in range(500)])\nt.start()';
  const mixed = await sandbox.runCode(`${chatter}\ndisplay("z" * 1_000_000)\nt.join()`);
  expect([mixed.results[0]?.text?.length, mixed.logs.stdout.join('').split('\n').length]).toEqual([1_000_000, 501]);

  const variable = 'os.environ["A"] + " " + os.getcwd()';
  expect((await sandbox.runCode(variable, { envs: { A: 'own' } })).text).toBe('own /home/user');
  expect((await sandbox.runCode(variable)).text).toBe('sandbox /home/user');
  await sandbox.files.write('data.txt', 'shared');
  expect((await sandbox.runCode('!cat data.txt')).logs.stdout.join('')).toBe('shared');
  expect((await sandbox.runCode("lines = !echo {x + 1} $x $A {a,b} {{x}} '$x'\nlines")).text).toBe(
    "['22 21 sandbox {a,b} {x} $x']",
  );
  const nested = '{"a":{"b":{"c":1}},"d":{}}';
  expect((await sandbox.runCode(`!echo '${nested}'`)).logs.stdout.join('')).toBe(`${nested}\n`);
  expect((await sandbox.runCode('%%bash\nls -l /')).error?.value).toMatch(/and not %%bash/);
  expect((await sandbox.runCode('import asyncio\nawait asyncio.sleep(0, 7)')).text).toBe('7');

  const errors: string[] = [];
  const failed = await sandbox.runCode('def f():\n  return x / 0\nf()', { onError: ({ name }) => errors.push(name) });
  expect(failed.error).toMatchObject({ value: 'division by zero', traceback: expect.stringContaining('x / 0') });
  expect(errors).toEqual(['ZeroDivisionError']);
  expect((await sandbox.runCode('1 +')).error?.name).toBe('SyntaxError');
  expect((await sandbox.runCode('x')).text).toBe('21');
  expect((await sandbox.runCode('os._exit(3)')).error?.value).toMatch(/^the interpreter exited or was killed/);
  expect((await sandbox.runCode('x')).error?.name).toBe('NameError');
});

/** Each result's text, as its distinct characters and its length. */
const shapesOf = ({ results }: { results: { text?: string }[] }) =>
  results.map(({ text = '' }) => `${[...new Set(text)].join('')} ${text.length}`);

/** Has `midway()` called once, when ten pieces of a record have been written. */
const MIDWAY = `import os, signal, threading, time
def write(fd, data, real=os.write, pieces=[]):
    pieces.append(len(data) > 4000)
    if pieces[-1] and sum(pieces) == 11: midway()
    return real(fd, data)
os.write = write
`;

test('a large result arrives whole, however much is printed in the middle of it', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const ran = await sandbox.runCode(`${MIDWAY}def midway(): print("p" * 2_000_000)\n"r" * 1_000_000`);
  expect([shapesOf(ran), ran.logs.stdout.join('').length]).toEqual([['r 1000000'], 2_000_001]);
});

test('a display that a thread has not finished when its cell ends is left out of that cell and the next', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const first = await sandbox.runCode(`${MIDWAY}
reached, go = threading.Event(), threading.Event()
def midway(): reached.set(); go.wait()
thread = threading.Thread(target=display, args=["t" * 1_000_000])
thread.start(); reached.wait(); print("first")`);
  expect(first).toMatchObject({ results: [], error: undefined, logs: { stdout: ['first\n'] } });
  const next = await sandbox.runCode('go.set(); thread.join(); "n"');
  expect([shapesOf(next), next.logs.stdout]).toEqual([['n 1'], []]);
});

test('forked children display large values at once', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const ran = await sandbox.runCode(`import multiprocessing
children = [multiprocessing.get_context("fork").Process(target=display, args=[c * 2_000_000]) for c in "abcd"]
for child in children: child.start()
for child in children: child.join()`);
  expect(shapesOf(ran).sort()).toEqual([...'abcd'].map((letter) => `${letter} 2000000`));
});

test.each([
  ['raises', 'raise TimeoutError()', [], 'TimeoutError'],
  ['displays', 'display("h" * 9000)', ['h 9000', 'd 1000000'], undefined],
])('a display is interrupted by a signal whose handler %s', async (_, handler, shapes, errorName) => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const ran = await sandbox.runCode(`${MIDWAY}
def handle(*_): ${handler}
signal.signal(signal.SIGUSR1, handle)
def midway(): signal.raise_signal(signal.SIGUSR1)
display("d" * 1_000_000)`);
  expect([shapesOf(ran), ran.error?.name]).toEqual([shapes, errorName]);
});

test('large results follow one another, and one that is too large is refused with the state kept', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const several = await sandbox.runCode('for c in "abc": display(c * 10_000_000); print(c)');
  expect(several.results.map(({ text }) => text?.length)).toEqual(Array(3).fill(10_000_000));
  const { error } = await sandbox.runCode('x = 1\n"x" * 70_000_000');
  expect(error).toMatchObject({ name: 'ValueError', value: expect.stringMatching(/32 MiB.*write it to a file/) });
  expect((await sandbox.runCode('raise KeyError("k" * 40_000_000)')).error?.name).toBe('KeyError');
  expect((await sandbox.runCode('x')).text).toBe('1');
});

test('results that would take too much of the gateway at once are an error of that call alone', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const unfinished = 'for n in range(20_000): print("\\x1enotebook:%012x:0+{" % n)';
  expect((await sandbox.runCode(unfinished)).error).toMatchObject({
    name: 'OutputError',
    value: expect.stringContaining('no room'),
  });
  expect((await sandbox.runCode('"x" * 1_000_000')).text).toHaveLength(1_000_000);
});

test('output comes while the code runs, and a timeout interrupts it and keeps the state', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const out = transcript();
  const code = 'import os, time\nx = 1\nprint("waiting")\nwhile not os.path.exists("go"): time.sleep(0.01)';
  const running = sandbox.runCode(code, { onStdout: ({ line }) => out.add(line) });
  await out.until('waiting');
  await sandbox.files.write('go', '');
  expect((await running).error).toBeUndefined();
  await expect(sandbox.runCode('time.sleep(600)', { timeoutMs: 500 })).rejects.toThrow(TimeoutError);
  expect((await sandbox.runCode('x')).text).toBe('1');
});

test('figures come as images with their data, and tables as HTML', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const plot = [
    'import matplotlib.pyplot as plt',
    'plt.plot([1, 2], [3, 4], label="up"); plt.title("Line"); plt.xlabel("Time (s)"); plt.show()',
    'plt.bar(["a", "b"], [5, 6], label="sizes"); plt.show()',
  ];
  const { results, error } = await sandbox.runCode(plot.join('\n'));
  expect(error).toBeUndefined();
  expect(results.map(({ png = '' }) => Buffer.from(png, 'base64').toString('latin1', 1, 4))).toEqual(['PNG', 'PNG']);
  const points = [
    [1, 3],
    [2, 4],
  ];
  expect(results.map(({ chart }) => chart)).toMatchObject([
    { type: 'line', title: 'Line', x_label: 'Time (s)', x_unit: 's', elements: [{ label: 'up', points }] },
    {
      type: 'bar',
      elements: [
        { label: 'a', value: 5, group: 'sizes' },
        { label: 'b', value: 6 },
      ],
    },
  ]);
  expect((await sandbox.runCode('from PIL import Image\nImage.new("L", (1, 1)).show()')).results[0]?.png).toBeDefined();
  const rich = 'class Table:\n  def _repr_html_(self): return "<table/>"\ndisplay(Table())\nTable()';
  expect((await sandbox.runCode(rich)).results).toMatchObject([
    { html: '<table/>', isMainResult: false },
    { html: '<table/>', isMainResult: true },
  ]);
});

test('contexts are apart, and can be listed, restarted while busy, and removed', async () => {
  await e2bFleet();
  const sandbox = await Sandbox.create();
  const context = await sandbox.createCodeContext({ cwd: '/tmp' });
  expect(await sandbox.listCodeContexts()).toContainEqual({ id: context.id, language: 'python', cwd: '/tmp' });
  await sandbox.runCode('x = "default"');
  const where = 'import os\nos.getcwd() + " " + globals().get("x", "none")';
  await sandbox.runCode('x = "own"', { context });
  expect((await sandbox.runCode(where, { context })).text).toBe('/tmp own');

  const out = transcript();
  const stuck = sandbox.runCode('print("stuck")\nwhile True: pass', { context, onStdout: ({ line }) => out.add(line) });
  await out.until('stuck');
  await sandbox.restartCodeContext(context);
  expect((await stuck).error).toBeDefined();
  expect((await sandbox.runCode(where, { context })).text).toBe('/tmp none');
  await sandbox.removeCodeContext(context);
  await expect(sandbox.runCode('1', { context })).rejects.toThrow(NotFoundError);
  expect((await sandbox.runCode(where)).text).toBe('/home/user default');
  const interpreters = await sandbox.commands.run('cat /proc/[0-9]*/comm | grep -c python');
  expect(interpreters.stdout).toBe('1\n');

  await sandbox.runCode('cd /tmp; export y=kept', { language: 'bash' });
  expect((await sandbox.runCode('echo $y $PWD', { language: 'bash' })).logs.stdout).toEqual(['kept /tmp\n']);
  await expect(sandbox.runCode('1', { language: 'r' })).rejects.toThrow(/501.*use python or bash/);
  await expect(sandbox.createCodeContext({ cwd: '/nowhere' })).rejects.toThrow(/No such file/);

  const lost = await sandbox.createCodeContext();
  await sandbox.pause();
  await sandbox.connect();
  await expect(sandbox.runCode('1', { context: lost })).rejects.toThrow(/a pause ends them/);
  const last = sandbox.runCode('print("last")\nwhile True: pass', { onStdout: ({ line }) => out.add(line) });
  const failure = last.catch((error) => error);
  await out.until('last');
  await sandbox.kill();
  expect(await failure).toBeInstanceOf(TimeoutError);
  await expect(sandbox.runCode('1')).rejects.toThrow(TimeoutError);
});

test("the executor API's /execute is still its own", async () => {
  const { url, token } = await e2bFleet();
  const body = JSON.stringify({ action_type: 'shell', command: 'echo', args: ['mine'], capability_token: token });
  expect(await (await fetch(`${url}/execute`, { method: 'POST', body })).text()).toContain('mine');
});

test("the manual's program prints what its comments say", async () => {
  await e2bFleet();
  const [, source = ''] = /^```ts\n(.*?)^```$/ms.exec(readFileSync('docs/guides/e2b.md', 'utf8')) ?? [];
  expect((await execa(process.execPath, ['--input-type=module', '-e', source])).stdout).toBe('6 7\n42');
});
