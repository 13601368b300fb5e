import { expect, test } from 'vitest';
import { Transcript } from './transcript.ts';

const chunk = (offset: number, text: string, more = {}) => ({
  attempt: 1,
  stream: 'stdout',
  offset,
  missed: 0,
  text,
  ...more,
});

test('it says where output is missing, and where an attempt begins', () => {
  const transcript = new Transcript();
  transcript.add(chunk(0, 'é\r\n'));
  transcript.add(chunk(4, '\ufffd', { base64: '/w==' }));
  transcript.add(chunk(5, '\u202ex\u001b'));
  transcript.add(chunk(2058, 'end', { missed: 1 }));
  transcript.add(chunk(0, 'again', { attempt: 2, stream: 'stderr' }));
  expect(transcript.pieces.map(({ kind, text }) => `${kind} ${text}`)).toEqual([
    'stdout é\n\ufffd\\u202ex\\u001b',
    'gap 2 KiB of stdout were not kept',
    'stdout end',
    'gap attempt 2 starts here',
    'stderr again',
  ]);
});

test('it holds only the end of a flood', () => {
  const transcript = new Transcript();
  for (let at = 0; at < 10_000; at++) transcript.add(chunk(at * 100, String(at).padStart(100)));
  const text = transcript.pieces.map((piece) => piece.text).join('');
  expect([transcript.isCut, text.slice(-4), Math.floor(text.length / 10_000)]).toEqual([true, '9999', 20]);
});
