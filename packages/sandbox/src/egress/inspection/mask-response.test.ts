import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { maskingFrames } from './mask-frames.ts';
import { maskingStream } from './mask-response.ts';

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

const frame = (first: number, payload: string) =>
  Buffer.concat([Buffer.of(first, payload.length), Buffer.from(payload)]);
const maskFrames = (...pieces: Buffer[]) => buffer(Readable.from(pieces).pipe(maskingFrames([SECRET])));

test('a secret is masked across WebSocket frames, with a ping between them, and in pieces of any size', async () => {
  const sent = Buffer.concat([frame(0x01, 'tok'), frame(0x89, SECRET), frame(0x80, '_en'), frame(0x82, '')]);
  const ping = frame(0x89, '******');
  expect(await maskFrames(sent)).toEqual(Buffer.concat([ping, frame(0x81, '******'), frame(0x82, '')]));
  expect(await maskFrames(...[...sent].map((byte) => Buffer.of(byte)))).toEqual(await maskFrames(sent));
  expect(await maskFrames(frame(0x01, 'a\nb'), frame(0x80, 'c'))).toEqual(
    Buffer.concat([frame(0x01, 'a\n'), frame(0x80, 'bc')]),
  );
});

test('long frames keep their lengths, and one that cannot be searched is refused', async () => {
  const long = [
    Buffer.concat([Buffer.of(0x82, 126, 1, 0), Buffer.alloc(256)]),
    Buffer.concat([Buffer.of(0x82, 127, 0, 0, 0, 0, 0, 1, 0, 0), Buffer.alloc(65_536)]),
  ];
  expect((await maskFrames(...long)).equals(Buffer.concat(long))).toBe(true);
  for (const odd of [frame(0xc1, 'a'), Buffer.of(0x81, 0x80, 0, 0, 0, 0), Buffer.of(0x89, 126, 1, 0)])
    await expect(maskFrames(odd)).rejects.toThrow('not a plain frame');
});
