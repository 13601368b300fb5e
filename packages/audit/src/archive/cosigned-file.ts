// The checkpoints that witnesses have cosigned. They are not in the state file, so that sealing never waits for them.
import { readFileSync } from 'node:fs';
import { ExecfleetError, errnoOf, messageOf } from '@execfleet/protocol';
import { replaceFile } from '@execfleet/runtime';
import { type Note, parseNote, splitCheckpoints } from '../checkpoint.ts';
import type { ArchiveFiles } from './files.ts';
import { readRoots } from './tree-file.ts';

export interface CosignedCheckpoint {
  note: string;
  size: number;
  signatures: number;
}

/**
 * Leaves out whatever is not a checkpoint of the sealed events. A backup may have copied this file later than
 * the others, or the notary's key may have changed, and the notary can always ask the witnesses again.
 */
export function readCosigned(files: ArchiveFiles, latest: () => string): CosignedCheckpoint[] {
  // In this order, because a running notary seals a checkpoint before it has that cosigned.
  const [text, sealed] = [readIfThere(files.cosigned), parseNote(latest()).checkpoint];
  return splitCheckpoints(text).flatMap((note) => {
    const parsed = parseIfWellFormed(note);
    if (!parsed || parsed.checkpoint.size > sealed.size || parsed.checkpoint.origin !== sealed.origin) return [];
    const { size, root } = parsed.checkpoint;
    const isOurs = readRoots(files.tree, [{ start: 0, end: size }])[0]?.equals(root);
    return isOurs ? [{ note, size, signatures: parsed.signatures.length }] : [];
  });
}

export function writeCosigned(files: ArchiveFiles, notes: string[]): void {
  replaceFile(files.cosigned, notes.join(''));
}

function readIfThere(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return '';
    throw new ExecfleetError('unavailable', `cannot read the archive: ${messageOf(error)}`);
  }
}

function parseIfWellFormed(note: string): Note | undefined {
  try {
    return parseNote(note);
  } catch {
    return undefined;
  }
}
