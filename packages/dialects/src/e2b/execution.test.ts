import { NOTEBOOK_MARK } from '@execfleet/protocol';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Execution } from './execution.ts';

const piece = (id: string, place: string, json = '') => `${NOTEBOOK_MARK}${id.repeat(12)}:${place}${json}\n`;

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
  const output = `é\x1e ${NOTEBOOK_MARK}x${piece('a', '0+', '{"type"')}${piece('b', '0.', '{"type": "one"}')}between${piece('a', '1.', ': "two"}')}b\x1e`;
  fc.assert(
    fc.property(fc.array(fc.nat(output.length)), (cuts) => {
      const at = [0, ...cuts.sort((one, other) => one - other)];
      const texts = at.map((from, index) => output.slice(from, at[index + 1]));
      expect(read(texts)).toBe(`é\x1e ${NOTEBOOK_MARK}x<one>between<two>b\x1e`);
    }),
    { seed: 1 },
  );
});

test('a record is left out if it lacks its start, its middle or its end', () => {
  const [noStart, noMiddle] = [piece('a', '1.', '}'), piece('b', '0+', '{') + piece('b', '2.', '}')];
  const noEnd = piece('c', '0+', '{') + piece('c', '1.', '}').slice(0, -2);
  expect(read([noStart, noMiddle, 'printed', noEnd])).toBe('printed');
});

test('a record takes memory until it ends or is given up', () => {
  const execution = new Execution();
  function heldAfter(text: string) {
    Array.from(execution.add({ stream: 'stdout', text }));
    return execution.heldBytes;
  }
  const pieces = [piece('a', '0+', '{'), piece('b', '0+', '{'), piece('a', '0-'), piece('b', '1.', '}')];
  expect(pieces.map(heldAfter)).toEqual([4000, 8000, 4000, 0]);
});
