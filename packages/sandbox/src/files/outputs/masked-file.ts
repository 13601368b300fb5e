import type { SecretMasks } from '../../output/secret-masks.ts';
import type { FileTransfer } from '../file-transfer.ts';

/** A file that has just been opened in a sandbox, or whose content is at hand. It can be read more than once, with its secrets masked. */
export class MaskedFile {
  /** Known once it has been read. */
  hasMasked = false;
  readonly #transfer: FileTransfer;
  readonly #masks: SecretMasks;
  readonly #file: { path: string; bytes: number };
  readonly #content: Buffer | undefined;
  #isOpen = true;

  constructor(transfer: FileTransfer, masks: SecretMasks, file: { path: string; bytes: number }, content?: Buffer) {
    this.#transfer = transfer;
    this.#masks = masks;
    this.#file = file;
    this.#content = content;
  }

  async *read(): AsyncGenerator<Buffer, void> {
    const masker = this.#masks.masker();
    for await (const piece of this.#content ? [this.#content] : this.#pieces()) yield masker.write(piece);
    yield masker.end();
    this.hasMasked = masker.hasMasked;
  }

  /** Gives no more than the size that the file had, since another job may share the mount and add to it. */
  async *#pieces(): AsyncGenerator<Buffer, void> {
    if (!this.#isOpen) await this.#transfer.open(this.#file.path);
    this.#isOpen = false;
    for (let left = this.#file.bytes; left > 0; ) {
      const piece = (await this.#transfer.read()).subarray(0, left);
      if (piece.length === 0) break;
      left -= piece.length;
      yield piece;
    }
  }
}
