import { ExecfleetError, type SkipReason, TRANSFER_BOUNDS } from '@execfleet/protocol';
import type { CollectedFiles } from '../../sandbox.ts';

/** What a walk leaves out. A result names all of it, so there is a limit. */
export class SkippedFiles {
  readonly #skipped: [string, SkipReason][] = [];
  #pathBytes = 0;

  add(path: string, reason: SkipReason): void {
    this.#pathBytes += Buffer.byteLength(path);
    if (this.#skipped.push([path, reason]) <= TRANSFER_BOUNDS.files && this.#pathBytes <= TRANSFER_BOUNDS.pathBytes)
      return;
    const message = 'more entries are unreadable, special or badly named than a result can list; ask for a part';
    throw new ExecfleetError('too_large', message, { tooLarge: true });
  }

  forResult(): Pick<CollectedFiles, 'skippedFiles'> {
    return this.#skipped.length > 0 ? { skippedFiles: Object.fromEntries(this.#skipped) } : {};
  }
}
