// All that a gateway knows of a sandbox is in the notes on its workspace, so any gateway can serve it.
import {
  type Facts,
  factsOf,
  factsSchema,
  isSandboxId,
  type SandboxView,
  type Settings,
  settingsSchema,
  viewOfSandbox,
  workspaceOf,
} from '@execfleet/dialects/e2b';
import { ExecfleetError, quote, type SessionStatus } from '@execfleet/protocol';
import type { Notes, Store } from '@execfleet/store';
import { unlessMissing } from './jobs.ts';

export interface SandboxRecord {
  id: string;
  subject: string;
  /** Its latest session. If that has ended, the sandbox is paused. */
  session: string;
  /** Encrypts its access tokens. */
  key: string;
  settings: Settings;
  /** Undefined until it has first opened. */
  facts: Facts | undefined;
  /** The contexts and watchers of its latest session. */
  others: Notes;
}

export function sandboxGone(id: string, state = 'does not exist, or has ended'): ExecfleetError {
  return new ExecfleetError('session_lost', `the sandbox ${quote(id)} ${state}`);
}

export async function findRecord(store: Store, id: string): Promise<SandboxRecord | undefined> {
  const found = isSandboxId(id) ? await store.readNotes(workspaceOf(id)) : undefined;
  if (!found) return undefined;
  const { session = '', key = '', settings = '{}', facts, ...others } = found.notes;
  return {
    ...{ id, subject: found.subject, session, key, others },
    settings: settingsSchema.parse(JSON.parse(settings)),
    facts: facts === undefined ? undefined : factsSchema.parse(JSON.parse(facts)),
  };
}

/** Another subject's sandbox is as good as none, whatever the caller's role. */
export async function ownRecord(store: Store, subject: string, id: string): Promise<SandboxRecord> {
  const record = await findRecord(store, id);
  if (record?.subject !== subject) throw sandboxGone(id);
  return record;
}

/** Objects are kept as JSON, and undefined removes a note. Throws if the sandbox has gone. */
export async function note(
  store: Store,
  { id, subject }: Pick<SandboxRecord, 'id' | 'subject'>,
  changes: Record<string, string | object | undefined>,
  how: 'create' | 'change' = 'change',
): Promise<void> {
  const texts = Object.entries(changes).map(([name, value]) => [
    name,
    typeof value === 'object' ? JSON.stringify(value) : value,
  ]);
  if (!(await store.writeNotes({ subject, workspace: workspaceOf(id) }, how, Object.fromEntries(texts))))
    throw sandboxGone(id);
}

export async function sessionOf(store: Store, { session: id, subject }: SandboxRecord): Promise<SessionStatus> {
  return (await store.session(id).catch(unlessMissing)) ?? { id, subject, state: 'ended' };
}

/** Throws unless the sandbox is running. */
export async function openSessionOf(store: Store, record: SandboxRecord): Promise<SessionStatus> {
  const session = await sessionOf(store, record);
  if (session.state !== 'open') throw sandboxGone(record.id, 'is not running');
  return session;
}

/** Undefined for a sandbox that is still being made, or has just gone. */
export async function describe(store: Store, record: SandboxRecord): Promise<SandboxView | undefined> {
  const session = await sessionOf(store, record);
  if (session.state === 'open') return viewOfSandbox(record.id, record.settings, factsOf(session), true);
  // It may have ended for good since its record was read.
  const facts = (await findRecord(store, record.id))?.facts;
  return facts && viewOfSandbox(record.id, record.settings, facts, false);
}
