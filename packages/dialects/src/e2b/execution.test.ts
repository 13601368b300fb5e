import { NOTEBOOK_MARK } from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Execution } from './execution.ts';

const piece = (sign: string, json: string) => `${NOTEBOOK_MARK}${sign}${json}\n`;

function read(texts: string[]) {
  const execution = new Execution();
  const sent = [
    ...texts.flatMap((text) => [...execution.add({ stream: 'stdout', text })]),
    ...execution.end({ ok: true }),
  ].join('');
  expect(sent).toMatch(/^[ -~\n]*$/);
  const messages = sent
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  return messages.map(({ type, text }) => (type === 'stdout' ? text : `<${type}>`)).join('');
}

test('records and printed text are told apart wherever the output is split', () => {
  const output = `é\x1e ${NOTEBOOK_MARK}x${piece('.', '{"type": "one"}')}${piece('+', '{"type"')}between${piece('.', ': "two"}')}b\x1e`;
  fc.assert(
    fc.property(fc.array(fc.nat(output.length)), (cuts) => {
      const at = [0, ...cuts.sort((one, other) => one - other)];
      const texts = at.map((from, index) => output.slice(from, at[index + 1]));
      expect(read(texts)).toBe(`é\x1e ${NOTEBOOK_MARK}x<one><two>betweenb\x1e`);
    }),
    { seed: 1 },
  );
});

test('a record that never ends is an error, and holds back only so much', () => {
  expect(() => read([piece('+', '{')])).toThrow(/ended in the middle/);
  expect(() => read([piece('+', '{'), 'x'.repeat(300_000)])).toThrow(/too much was printed/);
});
