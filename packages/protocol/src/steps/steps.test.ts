import { expect, test } from 'vitest';
import { sha256 } from '../encoding/canonical.ts';
import { idempotencyDigest, memoryAskedBy, parseJob, parseJobWithContents, parseStoredJob } from '../job/job.ts';
import { contentsOf, referencesOf, writeInputs } from '../job/job-inputs.ts';

const argv = ['true'];
const blob = `sha256:${'a'.repeat(64)}`;

test('the bytes of every part of a step travel in one order, and survive a trip through JSON', () => {
  const parsed = parseJobWithContents({
    files: { job: '0' },
    steps: [
      { argv, expect: { checker: { argv, files: { c: '5' } }, stdout: '4' }, files: { b: '3', a: '2' }, stdin: '1' },
      { argv, stdin: { blob }, expect: { stdout: { blob } } },
      { argv, interactor: { argv, files: { i: { text: '6', executable: true }, j: { blob } } } },
    ],
  });
  const { job, contents } = parsed;
  expect(contents.join('')).toBe('0123456');
  expect(contentsOf(job).map((content) => content.sha256)).toEqual(contents.map((data) => sha256(data)));
  expect(referencesOf(job)).toEqual([{ ref: blob, isTree: false, field: 'steps[1].stdin' }]);
  expect(parseJobWithContents(JSON.parse(JSON.stringify({ ...job, ...writeInputs(job, contents) })))).toEqual(parsed);
  expect(parseStoredJob(JSON.parse(JSON.stringify(job)))).toEqual(job);
});

test('a thousand cases with every option are within the bounds', () => {
  const limits = { cpuMs: 1, timeoutMs: 1, memoryBytes: '64m', stackBytes: '8m', processes: 1 };
  const judge = {
    argv: ['a', 'b', 'c', 'd'],
    files: { a: 'a', b: 'b' },
    limits,
    exitCodes: { accepted: 42, wrong: [43] },
  };
  const step = { argv, stdin: 'a', limits, discard: true, expect: { stdout: 'a', checker: judge } };
  const job = parseJob({ steps: Array(1024).fill(step) });
  expect(parseStoredJob(JSON.parse(JSON.stringify(job))).steps).toHaveLength(1024);
  expect(memoryAskedBy(job)).toBe(64 * 2 ** 20);
});

test("the times of a step's files do not make it another job", () => {
  const digestAt = (modifiedAt: Date) =>
    idempotencyDigest(parseJob({ steps: [{ argv, files: { a: { text: '', modifiedAt } } }] }));
  expect(digestAt(new Date(0))).toBe(digestAt(new Date(1000)));
});

test.for([
  [[], 'steps must have at least one step'],
  [Array(1025).fill({ argv }), 'steps must have at most 1024 entries'],
  [[null], 'steps[0]'],
  [[{}], 'steps[0] must have exactly one of argv, shell, python'],
  [[{ argv, name: 'step-2' }, { argv }], 'steps[1].name is "step-2", as an earlier'],
  [[{ argv, stdin: { open: true } }], 'steps[0].stdin cannot be open'],
  [[{ argv, stdin: 7 }], 'steps[0].stdin must be text'],
  [[{ argv, files: { '../a': '' } }], 'steps[0].files["../a"]'],
  [[{ argv, references: {} }], 'steps[0].references is not a field'],
  [[{ argv, expect: {} }], 'steps[0].expect must have stdout or a checker'],
  [[{ argv, expect: { stdout: '', compare: 'lines', tolerance: 1 } }], 'steps[0].expect.tolerance needs'],
  [[{ argv, expect: { checker: { argv }, tolerance: 0 } }], 'steps[0].expect.checker takes the place'],
  [[{ argv, expect: { checker: { argv, files: { 'output/a': '' } } } }], 'is taken'],
  [[{ argv, stdin: '', interactor: { argv } }], 'steps[0].stdin cannot be used with an interactor'],
  [[{ argv, interactor: { argv, stdin: 'a' } }], 'stdin'],
  [[{ argv, interactor: { argv, exitCodes: { wrong: [0] } } }], 'the code that accepts'],
  [[{ argv, output: { maxBytes: 1 } }], 'steps[0].output.maxBytes needs onLimit'],
] as const)('bad steps are refused by name (%#)', ([steps, message]) => {
  expect(() => parseJob({ steps })).toThrow(message);
});
