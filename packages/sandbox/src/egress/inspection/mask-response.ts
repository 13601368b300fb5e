// Keeps an injected secret out of what its server sends back.
import { Transform } from 'node:stream';

const [SPACE, TILDE, TAB] = [0x20, 0x7e, 0x09];

/**
 * Overwrites the values byte for byte. The masker of a job's output will not do here. It holds back what could be the
 * start of a secret, so a job that has a server send guesses could learn the value, a byte at a time, from the delays.
 * This one holds back the end of every unfinished line, whatever it says, until the last piece.
 */
export function responseMasker(values: readonly string[]): (piece: Buffer, isLast: boolean) => Buffer {
  const longest = Math.max(...values.map(({ length }) => length));
  let held = Buffer.alloc(0);
  return (piece, isLast) => {
    const bytes = Buffer.concat([held, piece]);
    for (const value of values)
      for (let at = bytes.indexOf(value); at >= 0; at = bytes.indexOf(value, at + value.length))
        bytes.fill('*', at, at + value.length);
    let settled = bytes.length;
    const first = isLast ? settled : Math.max(bytes.length - longest + 1, 0);
    while (settled > first && fitsInHeader(bytes.readUInt8(settled - 1))) settled--;
    held = bytes.subarray(settled);
    return bytes.subarray(0, settled);
  };
}

export function maskingStream(values: readonly string[]): Transform {
  const mask = responseMasker(values);
  return new Transform({
    transform: (piece: Buffer, _, done) => done(null, mask(piece, false)),
    flush: (done) => done(null, mask(Buffer.alloc(0), true)),
  });
}

function fitsInHeader(byte: number): boolean {
  return byte === TAB || (byte >= SPACE && byte <= TILDE);
}
