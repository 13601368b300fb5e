import type { SecretMasks } from '../../output/secret-masks.ts';
import type { FileTransfer } from '../file-transfer.ts';

/** A file that has just been opened in a sandbox. It can be read more than once, with its secrets masked. */
export class MaskedFile {
  /** Known once it has been read. */
  hasMasked = false;
  readonly #transfer: FileTransfer;
  readonly #masks: SecretMasks;
  readonly #file: { path: string; bytes: number };
  #isOpen = true;

  constructor(transfer: FileTransfer, masks: SecretMasks, file: { path: string; bytes: number }) {
    this.#transfer = transfer;
    this.#masks = masks;
    this.#file = file;
  }

  /** Gives no more than the size that the file had, since another job may share the mount and add to it. */
  async *read(): AsyncGenerator<Buffer, void> {
    if (!this.#isOpen) await this.#transfer.open(this.#file.path);
    this.#isOpen = false;
    const masker = this.#masks.masker();
    for (let left = this.#file.bytes; left > 0; ) {
      const piece = (await this.#transfer.read()).subarray(0, left);
      if (piece.length === 0) break;
      left -= piece.length;
      yield masker.write(piece);
    }
    yield masker.end();
    this.hasMasked = masker.hasMasked;
  }
}
