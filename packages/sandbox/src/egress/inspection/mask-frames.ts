// Masks secrets in a server's WebSocket messages (RFC 6455, section 5). A secret may span two frames, so each message is
// masked as one stream and cut into frames anew, which the protocol allows a proxy to do.
import { Transform } from 'node:stream';
import { responseMasker } from './mask-response.ts';

const [FINAL, EXTENSIONS, OPCODE, CONTROL, CONTINUATION] = [0x80, 0x70, 0x0f, 0x08, 0];
/** In place of a length, these say that it follows in two bytes, or in eight. */
const [TWO_BYTES, EIGHT_BYTES] = [126, 127];

export function maskingFrames(values: readonly string[]): Transform {
  const [maskMessage, maskControl] = [responseMasker(values), responseMasker(values)];
  let unread = Buffer.alloc(0);
  let frame: { isFinal: boolean; left: number } | undefined;
  let opcode = CONTINUATION;

  function take(count: number): Buffer {
    const taken = unread.subarray(0, count);
    unread = unread.subarray(count);
    return taken;
  }

  /** Yields as many frames as the bytes so far allow. */
  function* frames(): Generator<Buffer> {
    for (;;) {
      if (!frame) {
        const header = readHeader(unread);
        if (!header) return;
        const { first, size, length } = header;
        if (first & CONTROL && unread.length < size + length) return;
        take(size);
        if (first & CONTROL) {
          yield frameOf(first, maskControl(take(length), true));
          continue;
        }
        frame = { isFinal: (first & FINAL) !== 0, left: length };
        opcode = first & OPCODE || opcode;
      }
      const piece = take(frame.left);
      frame.left -= piece.length;
      const isLast = frame.isFinal && frame.left === 0;
      const payload = maskMessage(piece, isLast);
      if (isLast || payload.length > 0) {
        yield frameOf(isLast ? opcode | FINAL : opcode, payload);
        opcode = CONTINUATION;
      }
      if (frame.left > 0) return;
      frame = undefined;
    }
  }

  return new Transform({
    transform(piece: Buffer, _, done) {
      unread = Buffer.concat([unread, piece]);
      try {
        this.push(Buffer.concat([...frames()]));
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
  });
}

function readHeader(bytes: Buffer): { first: number; size: number; length: number } | undefined {
  const [first = 0, short] = bytes;
  const size = short === EIGHT_BYTES ? 10 : short === TWO_BYTES ? 4 : 2;
  if (short === undefined || bytes.length < size) return undefined;
  // A compressed frame, or one with a masking key, could not be searched. A control frame is always short.
  if (first & EXTENSIONS || short > EIGHT_BYTES || (first & CONTROL && size > 2)) throw new Error('not a plain frame');
  const length = size === 10 ? Number(bytes.readBigUInt64BE(2)) : size === 4 ? bytes.readUInt16BE(2) : short;
  return { first, size, length };
}

function frameOf(first: number, payload: Buffer): Buffer {
  const { length } = payload;
  if (length < TWO_BYTES) return Buffer.concat([Buffer.of(first, length), payload]);
  const isLong = length > 0xffff;
  const header = Buffer.alloc(isLong ? 10 : 4);
  header.set([first, isLong ? EIGHT_BYTES : TWO_BYTES]);
  if (isLong) header.writeBigUInt64BE(BigInt(length), 2);
  else header.writeUInt16BE(length, 2);
  return Buffer.concat([header, payload]);
}
