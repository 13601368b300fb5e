/** Gives the next `bytes` bytes in pieces, or fewer if the chunks end first. */
export type ChunkReader = (bytes: number) => AsyncGenerator<Buffer, void>;

/** Splits chunks that hold several files, concatenated, into those files. One chunk is held at a time. */
export function chunkReader(chunks: AsyncIterator<Buffer> | undefined): ChunkReader {
  let pending: Buffer = Buffer.alloc(0);
  return async function* (bytes) {
    for (let left = bytes; left > 0; ) {
      if (pending.length === 0) pending = (await chunks?.next())?.value ?? pending;
      const piece = pending.subarray(0, left);
      if (piece.length === 0) return;
      pending = pending.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  };
}
