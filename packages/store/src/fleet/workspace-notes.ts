// What a gateway must remember of a workspace, so that any other can serve it. The notes go when the workspace does.
import { ExecfleetError, formatBytes, KIB } from '@execfleet/protocol';
import type { StoreContext } from '../context.ts';

const MAX_NOTES_BYTES = 128 * KIB;

export type Notes = Record<string, string | undefined>;

/** They are found by the workspace's name alone, so that must be one that nobody else could guess. */
export async function readNotes(
  { call, prefix }: StoreContext,
  workspace: string,
): Promise<{ subject: string; notes: Notes } | undefined> {
  const { subject, ...notes } = await call((client) => client.hgetall(`${prefix}session:notes:${workspace}`));
  return subject === undefined ? undefined : { subject, notes };
}

/** An undefined value removes its note. False if the workspace has gone, or has no notes to change. */
export async function writeNotes(
  { replicated }: StoreContext,
  { subject, workspace }: { subject: string; workspace: string },
  how: 'create' | 'change' | 'drop',
  notes: Notes = {},
): Promise<boolean> {
  const fields = Object.entries(notes).flatMap(([name, value = '']) => [name, value]);
  const reply = await replicated('writeNotes', subject, workspace, how, MAX_NOTES_BYTES, ...fields);
  if (reply !== 'full') return reply === 'ok';
  const message = `the settings that are kept with a workspace must be at most ${formatBytes(MAX_NOTES_BYTES)} in all`;
  throw new ExecfleetError('invalid_args', message, { tooLarge: true });
}
