import { NOTEBOOK_MARK } from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Execution } from './execution.ts';

const record = (line: string) => `${NOTEBOOK_MARK}${line.length} ${line}`;

function read(pieces: string[]) {
  const execution = new Execution();
  const lines = [
    ...pieces.flatMap((text) => [...execution.add({ stream: 'stdout', text })]),
    ...execution.end({ ok: true }),
  ];
  expect(lines.join('')).toMatch(/^[ -~\n]*$/);
  return lines.map((line) => JSON.parse(line)).map(({ type, text }) => (type === 'stdout' ? text : `<${type}>`));
}

test('records and printed text are told apart wherever the output is split', () => {
  const result = record('{"type": "result"}\n');
  const output = `é\x1e ${NOTEBOOK_MARK}x${result}${result}b${record('{"type": "broken\n"}\n')}\x1e`;
  fc.assert(
    fc.property(fc.array(fc.nat(output.length)), (cuts) => {
      const at = [0, ...cuts.sort((one, other) => one - other)];
      expect(read(at.map((from, index) => output.slice(from, at[index + 1]))).join('')).toBe(
        `é\x1e ${NOTEBOOK_MARK}x<result><result>b{"type": "broken\n"}\n\x1e`,
      );
    }),
    { seed: 1 },
  );
});

test('a huge record is refused by its length, and a long one that is not JSON comes in short lines', () => {
  expect(() => read([`${NOTEBOOK_MARK}20000000 `])).toThrow(/over 16 MiB/);
  expect(read([record('\x7f'.repeat(200_000))])).toHaveLength(4);
});
