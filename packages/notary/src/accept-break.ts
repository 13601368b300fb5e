// An operator accepts a break in the audit log to let the notary resume signing. The decision is passed in a file in
// the notary's directory, so only someone on the notary's host can make it.

import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { archiveFiles, readState } from '@execfleet/audit';
import { ExecfleetError } from '@execfleet/protocol';
import { replaceDurably } from '@execfleet/runtime';
import { z } from 'zod';

const acceptedBreakSchema = z.object({ id: z.string(), reason: z.string() });

const fileIn = (directory: string): string => join(directory, 'acceptance.json');

/** Returns the accepted problem, and a function that tells whether the notary has repaired the break yet. */
export function acceptBreak(directory: string, reason: string): { problem: string; isRepaired(): boolean } {
  const state = readState(archiveFiles(directory));
  if (!state)
    throw new ExecfleetError(
      'not_found',
      `there is no archive in ${directory}; run this on the notary's host, with its --notary-dir`,
    );
  if (!state.broken) throw new ExecfleetError('not_found', 'the notary has found no break');
  const { id, problem } = state.broken;
  replaceDurably(fileIn(directory), JSON.stringify({ id, reason }));
  return { problem, isRepaired: () => !existsSync(fileIn(directory)) };
}

/** The operator's reason, if this break has been accepted. Accepting one break does not accept a later one. */
export function readAcceptedReason(directory: string, breakId: string): string | undefined {
  try {
    const { id, reason } = acceptedBreakSchema.parse(JSON.parse(readFileSync(fileIn(directory), 'utf8')));
    return id === breakId ? reason : undefined;
  } catch {
    return undefined;
  }
}

export function clearAcceptedBreak(directory: string): void {
  rmSync(fileIn(directory), { force: true });
}
