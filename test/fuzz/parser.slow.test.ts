// The launcher's message parser, under ASan and UBSan, against a model of the format. FUZZ_RUNS makes it longer.
import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../support/host/temporary.ts';

const PROTOCOL = 'packages/sandbox/launcher/protocol';
const [REQUEST, MAX_BYTES] = [5, 8 << 20];
const ARITY = new Map(
  [...readFileSync(`${PROTOCOL}/plan.c`, 'utf8').matchAll(/\{"([\w-]+)", (\d)\}/g)].map(([, name, n]) => [name, +n]),
);

const argument = fc.oneof(fc.string(), fc.bigInt(-1n, 2n ** 65n).map(String), fc.constant('x'.repeat(300)));
const step = fc
  .constantFrom(...ARITY.keys(), ...Array(10).fill('lease'))
  .chain((name) =>
    fc.array(argument, { minLength: ARITY.get(name), maxLength: ARITY.get(name) }).map((args) => [name, ...args]),
  );
const message = fc
  .tuple(fc.integer({ min: 1, max: 12 }), fc.nat(), fc.nat(), fc.array(step, { maxLength: 4 }))
  .map(([type, process, request, steps]) => {
    const body = Buffer.from(
      steps
        .flat()
        .map((each) => `${each}\0`)
        .join(''),
    );
    return Buffer.concat([Buffer.from(new Uint32Array([type, process, request, body.length]).buffer), body]);
  });
const damage = fc.array(
  fc.tuple(fc.nat(), fc.constantFrom('replace', 'remove', 'cut'), fc.oneof(fc.constant(0), fc.nat(255))),
  { maxLength: 3 },
);
const stream = fc.tuple(fc.array(message, { minLength: 1, maxLength: 3 }), damage).map(([messages, changes]) => {
  const bytes = [...Buffer.concat(messages)];
  for (const [at, how, value] of changes)
    bytes.splice(at % bytes.length, how === 'cut' ? Infinity : 1, ...(how === 'replace' ? [value] : []));
  return Buffer.from(bytes);
});

/** What parser.c must print for a body, or undefined if it must refuse it. */
function modelOfBody(body: Buffer, isRequest: boolean): string | undefined {
  const strings = body.toString('latin1').split('\0');
  if (strings.pop() !== '') return undefined;
  const steps = [];
  while (strings.length > 0) {
    const name = strings.shift();
    if (!(ARITY.get(name) <= strings.length)) return undefined;
    steps.push({ name, args: strings.splice(0, ARITY.get(name)) });
  }
  const lease = steps.find(({ name }) => name === 'lease')?.args[0];
  if (isRequest && steps.length !== 1) return undefined;
  if (lease !== undefined && !(/^\d+$/.test(lease) && BigInt(lease) < 2n ** 64n)) return undefined;
  const lengths = steps.map(({ args }) => `(${args.map(({ length }) => `${length},`).join('')})`);
  return `${lengths.join('')}${lease ? `=${BigInt(lease)}` : ''}`;
}

function model(bytes: Buffer): string {
  if (bytes.length < 16) return bytes.length > 0 ? 'partial' : 'whole';
  const [type, process, request, length] = [0, 4, 8, 12].map((at) => bytes.readUInt32LE(at));
  if (length > MAX_BYTES) return 'refused';
  if (bytes.length < 16 + length) return 'partial';
  const body = modelOfBody(bytes.subarray(16, 16 + length), type === REQUEST);
  return body === undefined ? 'refused' : `${type}/${process}/${request}${body} ${model(bytes.subarray(16 + length))}`;
}

test('any stream, in any pieces, is read as the format says or refused, and never out of bounds', async () => {
  const program = `${temporaryDirectory()}/parser`;
  const flags = ['-D_GNU_SOURCE', '-O1', '-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-no-pie'];
  const sources = ['message.c', 'plan.c', '../common/queue.c'].map((name) => `${PROTOCOL}/${name}`);
  await execa('cc', [...flags, '-o', program, 'test/fuzz/parser.c', ...sources]);
  const numRuns = Number(process.env.FUZZ_RUNS ?? 10_000);
  const cases = fc.sample(fc.noBias(fc.tuple(stream, fc.constantFrom(1, 3, 7, 16, 17, 100, 9999))), {
    seed: 1,
    numRuns,
  });
  const input = cases
    .map(([bytes, size]) => `${bytes.toString('hex').replace(new RegExp(`.{${2 * size}}`, 'g'), '$& ')}\n`)
    .join('');
  // A refusal ends the real launcher, which frees nothing first.
  const { stdout } = await execa(program, { input, env: { ASAN_OPTIONS: 'detect_leaks=0' } });

  const answers = stdout.split('\n').map((line) => line.replace(/[^ ]*\|/, ''));
  expect(answers).toEqual(cases.map(([bytes]) => model(bytes)));
  for (const ending of ['whole', 'partial', 'refused'])
    expect(answers.filter((each) => each.endsWith(ending)).length).toBeGreaterThan(numRuns / 20);
});
