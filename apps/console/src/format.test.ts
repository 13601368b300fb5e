import { expect, test } from 'vitest';
import { percent, visible } from './format.ts';

test('nothing in a command is hidden, and a carriage return does not pass for a new line', () => {
  expect(visible('a #\rb\u200b\u{e0041}\u202e\n\té')).toBe('a #\\u000db\\u{200b}\\u{e0041}\\u202e\n\té');
});

test('a share is not rounded to none or all', () => {
  expect([0, 1, 99_999, 100_000].map((part) => percent(part, 100_000))).toEqual(['0.0%', '0.1%', '99.9%', '100.0%']);
});
