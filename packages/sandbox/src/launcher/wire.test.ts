import { execa } from 'execa';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { launcherBinary } from '../launcher-binary.ts';
import { CONTROL, encodeFrame, frameReader } from './wire.ts';

function frame(type: number, body: Uint8Array, length = body.length): Buffer {
  return Buffer.concat([Buffer.from(Uint32Array.of(type, 0, 0, length).buffer), body]);
}

test('frames come out the same wherever the stream is cut', () => {
  const header = fc.record({ type: fc.nat(4), process: fc.nat(), request: fc.nat() }, { noNullPrototype: true });
  const frames = fc.array(fc.tuple(header, fc.uint8Array({ maxLength: 20 }).map(Buffer.from)));
  const property = fc.property(frames, fc.integer({ min: 1, max: 40 }), (sent, size) => {
    const received = [];
    let pieces: Buffer[] = [];
    const read = frameReader((fields, piece, last) => {
      pieces.push(piece);
      if (!last) return;
      received.push([fields, Buffer.concat(pieces)]);
      pieces = [];
    });
    const stream = Buffer.concat(sent.map(([fields, body]) => encodeFrame(fields, body)));
    for (let offset = 0; offset < stream.length; offset += size) read(stream.subarray(offset, offset + size));
    expect(received).toEqual(sent);
  });
  fc.assert(property, { seed: 1 });
});

test('a value cannot inject a step', () => {
  expect(() => encodeFrame({ type: CONTROL.run, process: 0, request: 0 }, [['arg', 'a\0env\0LD_PRELOAD=x']])).toThrow(
    'NUL',
  );
});

test.each([
  ['an unknown step', frame(CONTROL.prepare, Buffer.from('escape\0')), 'the plan has an unknown step: escape'],
  [
    'a step without its arguments',
    frame(CONTROL.prepare, Buffer.from('bind\0/a\0')),
    'the plan ends in the middle of a step',
  ],
  [
    'a string with no end',
    frame(CONTROL.prepare, Buffer.from('hostname\0abc')),
    'the plan ends in the middle of a step',
  ],
  ['a huge length', frame(CONTROL.prepare, Buffer.alloc(0), 2 ** 32 - 1), 'a message of 4294967295 bytes is too long'],
])('the launcher refuses %s, with nothing for the sanitizers to find', async (_, input, stderr) => {
  expect(await execa(`${await launcherBinary()}-sanitized`, { input, reject: false })).toMatchObject({
    exitCode: 1,
    stderr,
  });
});
