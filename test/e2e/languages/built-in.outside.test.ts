// Every built-in language, on the toolchains that `npm run test:toolchains` has installed.
import { resolve } from 'node:path';
import { startLocalFleet } from 'execfleet/local';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { localFleet } from '../../support/fleet/fleet.ts';
import { call } from '../../support/servers/servers.ts';

const CONDA = resolve('.cache/tools/toolchains');

/** Each doubles a number. The id is Judge0's. */
const PROGRAMS = {
  bash: [46, 'read n; echo $((2 * n))'],
  c: [
    50,
    '#include <math.h>\n#include <stdio.h>\nint main() { double n; scanf("%lf", &n); printf("%g", sqrt(4 * n * n)); }',
  ],
  cpp: [54, '#include <iostream>\nint main() { int n; std::cin >> n; std::cout << 2 * n; }'],
  csharp: [
    51,
    'using System; using System.Numerics; class P { static void Main() { Console.Write(2 * BigInteger.Parse(Console.ReadLine())); } }',
  ],
  go: [60, 'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n); fmt.Println(2 * n) }'],
  java: [
    62,
    'import java.util.*;\npublic class Main { static class É { int n = new Scanner(System.in).nextInt(); }\n public static void main(String[] a) { System.out.println(2 * new É().n); } }',
  ],
  javascript: [63, 'console.log(2 * require("fs").readFileSync(0, "utf8"))'],
  php: [68, '<?php echo 2 * (int) fgets(STDIN);'],
  python: [71, 'print(2 * int(input()))'],
  ruby: [72, 'puts 2 * gets.to_i'],
  rust: [
    73,
    'fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s).unwrap(); print!("{}", 2 * s.trim().parse::<i32>().unwrap()); }',
  ],
  typescript: [
    74,
    'import fs from "fs";\nenum Times { Two = 2 }\nconst n: number = Number(fs.readFileSync(0, "utf8"));\nconsole.log(Times.Two * n);',
  ],
};

const cases = [{ input: '21\n', answer: '42' }];

let fleet: Awaited<ReturnType<typeof startLocalFleet>>;
beforeAll(async () => {
  fleet = await startLocalFleet({
    gateway: { dialects: ['judge0', 'sandboxfusion'] },
    toolchain: ['node_modules/typescript'],
  });
});
afterAll(() => fleet.close());

const runCode = async (language: string, code: string) =>
  (await call(fleet.sandboxfusionUrl, { language, code, stdin: '21\n', compile_timeout: 60 })).body;

test('all twelve are offered', async () => {
  expect((await fleet.languages()).map(({ name }) => name)).toEqual(Object.keys(PROGRAMS));
});

// Judge0's default limits are the tightest, and run_code takes the compiled files to another job.
test.each(Object.entries(PROGRAMS))('%s runs through both protocols', async (language, [id, source]) => {
  const submission = { language_id: id, source_code: source, stdin: '21\n', expected_output: '42' };
  const [judged, ran] = await Promise.all([
    call(`${fleet.judge0Url}/submissions?wait=true`, submission, { 'x-auth-token': fleet.token }),
    runCode(language, source),
  ]);
  expect(judged.body, JSON.stringify(judged.body)).toMatchObject({ status: { id: 3 }, stderr: null });
  expect(ran, JSON.stringify(ran)).toMatchObject({
    status: 'Success',
    run_result: { stdout: expect.stringMatching(/^42\n?$/) },
  });
});

test.each([
  ['go', 'package other\n'],
  ['typescript', 'const n: = 1;'],
])('%s that is no program is a compile error', async (language, source) => {
  expect(await fleet.grade({ language, source, cases })).toMatchObject({ verdict: 'compile_error' });
});

test('Java can recurse deeply and use most of its memory, and a full heap is the memory limit', async () => {
  const source = `public class Main {
    static int depth(int n) { return n == 0 ? 0 : 1 + depth(n - 1); }
    public static void main(String[] a) {
      byte[] bytes = new byte[new java.util.Scanner(System.in).nextInt() << 20];
      System.out.print(depth(200_000) + bytes[0]);
    }
  }`;
  const grade = await fleet.grade({
    language: 'java',
    source,
    cases: ['130', '300'].map((input) => ({ input, answer: '200000' })),
  });
  expect(grade.cases.map(({ verdict }) => verdict)).toEqual(['accepted', 'memory_limit']);
});

test("run_code turns Java's assertions on, and gives PHP its tag", async () => {
  const java = await runCode('java', 'public class Main { public static void main(String[] a) { assert false; } }');
  expect(java.run_result.stderr).toContain('AssertionError');
  expect((await runCode('php', 'echo 6 * 7;')).run_result.stdout).toBe('42');
});

test('C# falls back on .NET where Mono cannot be used', async () => {
  const commands = ['sh', 'dotnet'].map((name) => ({ name, capabilities: [] }));
  const mounts = [{ path: CONDA, bin: ['lib/dotnet'] }];
  const grade = await (await localFleet({ policy: { commands, mounts } })).grade({
    language: 'csharp',
    source: 'Console.Write(2 * int.Parse(Console.ReadLine()));',
    cases,
  });
  expect(grade, grade.message).toMatchObject({ verdict: 'accepted' });
});
