import { readFileSync } from 'node:fs';
import { ExecfleetError, errnoOf, isNewerFormat, messageOf, newerFormat } from '@execfleet/protocol';
import { replaceDurably } from '@execfleet/runtime';
import { z } from 'zod';
import { type ArchiveFiles, damaged } from './files.ts';

const amount = z.int().min(0);

/**
 * Replacing this file is the commit point of a seal. Recovery drops whatever the other files hold beyond its counts.
 */
const wholeSchema = z.object({
  v: z.literal(1),
  namespace: z.string(),
  size: amount,
  blocks: amount,
  checkpoint: z.string(),
  /** The length of the `checkpoints` file before the current checkpoint was appended. */
  historyBytes: amount,
  /** Why the notary has stopped signing. `isLoss` is set if that is because it had to skip events. */
  broken: z.object({ id: z.string(), problem: z.string(), isLoss: z.boolean().optional() }).optional(),
});

/** An archive that lacks its first events has a format of its own, since an older notary would take it for damaged. */
const stateSchema = z.union([
  wholeSchema.transform(({ v: _, ...rest }) => ({ ...rest, expired: 0, skipped: 0 })),
  wholeSchema
    .extend({
      v: z.literal(2),
      /** The last event that retention has removed. Its hashes stay. */
      expired: amount,
      /** The last event before this archive began. It has only the hashes that later proofs need. */
      skipped: amount,
    })
    .transform(({ v: _, ...rest }) => rest),
]);

export type ArchiveState = z.output<typeof stateSchema>;

/** How many events are gone from the start of the archive. */
export function removedFrom({ expired, skipped }: ArchiveState): number {
  return Math.max(expired, skipped);
}

/** Undefined if there is no archive. */
export function readState({ state: file }: ArchiveFiles): ArchiveState | undefined {
  let written: unknown;
  try {
    written = JSON.parse(readFileSync(file, 'utf8'));
  } catch (error) {
    if (errnoOf(error) === 'ENOENT' || errnoOf(error) === 'ENOTDIR') return undefined;
    throw errnoOf(error)
      ? new ExecfleetError('unavailable', `cannot read the archive: ${messageOf(error)}`)
      : damaged(`${file} is not JSON`);
  }
  const state = stateSchema.safeParse(written).data;
  if (state) return state;
  throw isNewerFormat(written) ? newerFormat(file) : damaged(`${file} lacks a field`);
}

export function writeState(files: ArchiveFiles, state: ArchiveState): void {
  const { expired: _, skipped: __, ...whole } = state;
  const written = removedFrom(state) === 0 ? { v: 1, ...whole } : { v: 2, ...state };
  replaceDurably(files.state, `${JSON.stringify(written, null, 2)}\n`);
}
