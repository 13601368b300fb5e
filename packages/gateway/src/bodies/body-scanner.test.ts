import {
  isExecfleetError,
  MIB,
  parseJobWithContents,
  readJobJson,
  STEP_BOUNDS,
  TRANSFER_BOUNDS,
} from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BODY_BOUNDS, BodyScanner, STEP_VALUES } from './body-scanner.ts';

function scanned(text: string, sizes = [Infinity]): BodyScanner {
  const [scanner, characters] = [new BodyScanner(true), [...text]];
  for (let turn = 0; characters.length > 0; turn++)
    scanner.add(characters.splice(0, sizes[turn % sizes.length]).join(''));
  return scanner;
}

function verdict(read: () => unknown): unknown {
  try {
    return parseJobWithContents(read());
  } catch (error) {
    if (!isExecfleetError(error)) throw error;
    return error.message.replace(/.* is not valid JSON.*/s, 'not JSON');
  }
}

test('however a body is cut up, it gives the job or the refusal that parsing it whole gives', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('"\\', '0', '😀😀', '\ud83d', '{"a":['));
  const base64 = fc.oneof(fc.base64String(), fc.string({ unit: fc.constantFrom(...'AAAz9_-+/=\n !') }));
  const content = fc.oneof(
    text,
    fc.record({ text, executable: fc.boolean() }, { requiredKeys: ['text'] }),
    fc.record({ base64 }),
    fc.record({ base64, text, data: text, other: text }, { requiredKeys: [] }),
    fc.constantFrom(['a'], { text: ['a'] }, { text: { text: 'a' } }, 0, null),
  );
  const files = fc.dictionary(fc.constantFrom('a', 'text', 'stdin', '7', 'é/"', '__proto__'), content, { maxKeys: 2 });
  const job = fc.record(
    {
      argv: fc.constant(['cat']),
      stdin: content,
      files: fc.oneof({ arbitrary: files, weight: 9 }, content),
      metadata: fc.record({ stdin: text, files }),
    },
    { requiredKeys: ['argv'] },
  );
  const sound = fc.oneof({ arbitrary: fc.oneof(text, fc.record({ base64: fc.base64String() })), weight: 9 }, content);
  const inputs = {
    argv: fc.constant(['cat']),
    files: fc.dictionary(fc.constantFrom('a', 'text'), sound, { maxKeys: 1 }),
  };
  const judge = fc.record(inputs, { requiredKeys: ['argv'] });
  const step = fc.oneof(
    fc.record({ ...inputs, name: text, stdin: sound, expect: fc.record({ stdout: sound, checker: judge }) }),
    fc.record({ ...inputs, interactor: fc.oneof(judge, fc.record({ ...inputs, stdin: sound })) }),
  );
  const steps = fc.oneof({ arbitrary: fc.array(step, { maxLength: 2 }), weight: 9 }, fc.record({ 0: step }));
  const jobs = fc.oneof(job, fc.record({ steps }));
  const rewrites = fc.constantFrom<(json: string) => string>(
    (json) => json,
    (json) => json.replace(/[^ -~]|(?<=")[sf]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
    (json) => json.replace('{', '{ "stdin" : "earlier" ,\n'),
    (json) => json.slice(0, -3),
    (json) => json.replace('"stdin":"', '"stdin":"\\x'),
  );
  const accepted = { argv: 0, steps: 0 };
  const sizes = fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1 });
  const property = fc.property(jobs, rewrites, sizes, (written, rewrite, cuts) => {
    const json = rewrite(JSON.stringify(written));
    const expected = verdict(() => readJobJson(json));
    if (typeof expected === 'object') accepted['steps' in written ? 'steps' : 'argv']++;
    expect(verdict(() => scanned(json, cuts).parse())).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 1600 });
  expect(Math.min(accepted.argv, accepted.steps)).toBeGreaterThan(40);
});

test('a job with the most steps and files passes, and its cases count as inputs and not as JSON', () => {
  const file = { text: '', executable: true, force: true, masked: false, bytes: 0, modifiedAt: '2020-01-01T00:00:00Z' };
  const step = (at: number) => ({
    argv: Array(90).fill('a'),
    stdin: 'i'.repeat(5000),
    expect: { stdout: { text: 'o'.repeat(5000) } },
    files: Object.fromEntries(Array.from({ length: 9 }, (_, each) => [`${at}-${each}`, file])),
  });
  const scanner = new BodyScanner(true);
  scanner.add(JSON.stringify({ steps: Array.from({ length: STEP_BOUNDS.steps }, (_, at) => step(at)) }));
  const { job, contents } = parseJobWithContents(scanner.parse());
  expect(job.steps).toHaveLength(1024);
  expect(Buffer.concat(contents)).toHaveLength(1024 * 10_000);
});

test('a body past a bound is refused as it arrives, before anything is parsed', () => {
  const adding = (start: string, piece: string, times: number) => () => {
    const scanner = scanned(start);
    for (let count = 0; count < times; count++) scanner.add(piece);
  };
  expect(adding('', '[', BODY_BOUNDS.depth)).not.toThrow();
  expect(adding('', '[', BODY_BOUNDS.depth + 1)).toThrow('nested more than 64 levels');
  expect(adding('["', '[', 1000)).not.toThrow();
  expect(adding('[', '0,'.repeat(BODY_BOUNDS.values), 1)).toThrow('more than 150000 values');
  expect(adding('{"steps":[', '0,'.repeat(BODY_BOUNDS.values + STEP_VALUES), 1)).toThrow('more than 290960 values');
  expect(adding('{"steps":[{},{"expect":{"stdout":"', 'a'.repeat(MIB), 65)).toThrow('steps[1].expect.stdout is past');
  expect(adding('{', '"a":0,', BODY_BOUNDS.keys)).toThrow('more than 20000 keys');
  expect(adding('{"shell":"', 'a'.repeat(MIB), 8)).toThrow('longer than 8 MiB');
  expect(adding('{"files":{"a":"', 'a'.repeat(MIB), TRANSFER_BOUNDS.bytes / MIB + 1)).toThrow(
    'files.a is past the limit',
  );
});

test("the executor API's token is known without parsing, and only at the top of the body", () => {
  expect(scanned('{"capability\\u005ftoken":"a.b","metadata":{"capability_token":"other"}}', [3]).token).toBe('a.b');
});
