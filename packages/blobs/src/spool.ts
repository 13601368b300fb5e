import { randomUUID } from 'node:crypto';
import { closeSync, openSync, read, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { PIECE_BYTES } from './local-files.ts';

/** A file for bytes that must be read twice, since a blob's digest comes first. It has no name, so it is never left behind. */
export class Spool {
  bytes = 0;
  readonly #fd: number;

  constructor(directory: string) {
    const path = join(directory, `execfleet-${randomUUID()}`);
    this.#fd = openSync(path, 'wx+', 0o600);
    unlinkSync(path);
  }

  /** Synchronous, so that a writer that is faster than the disk waits, and fills no memory. */
  write(piece: Buffer): void {
    writeFileSync(this.#fd, piece);
    this.bytes += piece.length;
  }

  async *read(): AsyncGenerator<Buffer, void> {
    for (let position = 0; position < this.bytes; ) {
      const piece = Buffer.allocUnsafe(Math.min(PIECE_BYTES, this.bytes - position));
      const { bytesRead } = await promisify(read)(this.#fd, piece, 0, piece.length, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield piece.subarray(0, bytesRead);
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
