import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { maskingStream } from './mask-response.ts';
import { frameEnds } from './websocket.ts';

const SECRET = 'tok_en';

test('a secret is masked however the stream is cut', async () => {
  const parts = fc.array(fc.constantFrom(SECRET, 'tok', '\n', 'é', 'a'));
  const property = fc.asyncProperty(parts, fc.integer({ min: 1, max: 9 }), async (some, size) => {
    const whole = Buffer.from(some.join(''));
    const pieces = Array.from({ length: Math.ceil(whole.length / size) }, (_, at) =>
      whole.subarray(at * size, (at + 1) * size),
    );
    expect(await text(Readable.from(pieces).pipe(maskingStream([SECRET])))).toBe(
      String(whole).replaceAll(SECRET, '******'),
    );
  });
  await fc.assert(property, { seed: 1 });
});

test('a right guess at the start of a secret is held back no longer than a wrong one, and a whole line not at all', () => {
  const passed = (sent: string) => {
    const stream = maskingStream([SECRET]);
    stream.write(sent);
    return String(stream.read());
  };
  expect(['say to', 'say no', 'a\ntok', 'a\nnot', 'say to\n'].map(passed)).toEqual([
    's',
    's',
    'a\n',
    'a\n',
    'say to\n',
  ]);
});

test('the ends of WebSocket frames are found, with each size of length', () => {
  const frames = [
    Buffer.from([0x89, 0]),
    Buffer.from([0x81, 1, 0x7e]),
    Buffer.concat([Buffer.from([0x82, 126, 1, 0]), Buffer.alloc(256)]),
    Buffer.concat([Buffer.from([0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0]), Buffer.alloc(65_536)]),
  ];
  const isEnd = frameEnds();
  const ends = [...Buffer.concat(frames)].flatMap((byte, at) => (isEnd(Buffer.of(byte)) ? [at + 1] : []));
  expect(ends).toEqual([2, 5, 265, 65_811]);
});
