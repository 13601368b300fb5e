import { expect, test } from 'vitest';
import { ColourReader } from './colours.ts';

function runsOf(...chunks: string[]): string[] {
  const reader = new ColourReader();
  const runs = chunks.flatMap((chunk, at) => reader.read(chunk.replaceAll('^', '\x1b'), at === chunks.length - 1));
  return runs.map(({ text, style }) => `${style}|${text.replaceAll('\x1b', '^')}`);
}

test.each([
  ['printf', '^[31mFAIL^[0m.', ['red|FAIL', '|.']],
  ['gcc', '^[01;35m^[Kwarning: ^[m^[Kunused', ['magenta bold|warning: ', '|unused']],
  ['tput', '^[92mok^(B^[m.', ['green|ok', '|.']],
  [
    'one part turned off',
    '^[1;4;33ma^[22mb^[39mc',
    ['yellow bold underlined|a', 'yellow underlined|b', 'underlined|c'],
  ],
  ['256 colours', '^[38;5;196ma^[38:5:21mb^[38;5;244mc', ['red|a', 'blue|b', 'grey|c']],
  ['true colour', '^[38;2;0;200;210;1ma', ['cyan bold|a']],
  ['a background, whose numbers are not codes', '^[48;2;31;1;4ma^[41mb', ['|a', '|b']],
  ['concealment and black', '^[8ma^[30mb^[38;2;0;0;0mc', ['|a', 'grey|b', '|c']],
  ['other escapes', '^[2J^[1A^]8;;http://x^\\^[?25l^[K', ['|^[2J^[1A^]8;;http://x^\\^[?25l^[K']],
  ['an escape that never ends', 'a^[31', ['|a^[31']],
])('it reads %s', (_, text, runs) => {
  expect(runsOf(text)).toEqual(runs);
});

test('an escape has its effect wherever a chunk ends in it', () => {
  const text = 'a^(B^[38;5;2mb';
  for (let at = 0; at <= text.length; at++)
    expect(runsOf(text.slice(0, at), text.slice(at)), String(at)).toEqual(['|a', 'green|b']);
});
