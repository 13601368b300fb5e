// Makes, pauses, resumes and kills sandboxes.
import { randomBytes } from 'node:crypto';
import { factsOf, restoreJob, type Settings, sessionJob, timesFor, workspaceOf } from '@execfleet/dialects/e2b';
import { requireCapability } from '@execfleet/policy';
import { type Claims, contains, ExecfleetError, type SessionStatus, sha256, WORKSPACE } from '@execfleet/protocol';
import { type Jobs, unlessMissing } from './jobs.ts';
import { findRecord, note, openSessionOf, ownRecord, type SandboxRecord, sandboxGone, sessionOf } from './records.ts';

const CLEAN_UP_MS = 30_000;
const NEARLY_ALL = 0.999;

export async function create(jobs: Jobs, settings: Settings, snapshot?: string): Promise<SandboxRecord> {
  const { gateway, caller, subject } = jobs;
  requireRightToKill(caller.claims, 'a sandbox, whose files go when it does,');
  const [id, key] = [randomBytes(16).toString('hex'), randomBytes(32).toString('base64url')];
  const submitted: string[] = [];
  try {
    if (snapshot !== undefined) {
      const restoring = await jobs.submit(restoreJob(id, snapshot));
      submitted.push(restoring);
      await jobs.succeeded(restoring);
    }
    const session = await jobs.submit(sessionJob(id, settings));
    submitted.push(session);
    await note(gateway.store, { id, subject }, { session, key, settings }, 'create');
    const record = { id, subject, session, key, settings, facts: undefined, others: {} };
    await awaitOpen(jobs, record);
    return record;
  } catch (error) {
    // The caller will never have its id, so nobody else would kill it.
    const cleaning = jobs.until(AbortSignal.timeout(CLEAN_UP_MS));
    if (submitted.length > 0) await discard(cleaning, id, submitted).catch(() => {});
    throw error;
  }
}

async function awaitOpen(jobs: Jobs, record: SandboxRecord): Promise<void> {
  const { gateway, subject, signal } = jobs;
  const session = await gateway.store.awaitSession(record.session, { subject, signal });
  if (session.state !== 'open') {
    const { outcome } = await jobs.result(record.session);
    throw sandboxGone(record.id, `ended as ${outcome} before it could be used`);
  }
  await note(gateway.store, record, { facts: factsOf(session) });
}

/** Resolves to the sandbox once it runs, which is a new record if it was paused. */
export async function resume(jobs: Jobs, record: SandboxRecord, timeout: number): Promise<SandboxRecord> {
  const { store } = jobs.gateway;
  const { state } = await sessionOf(store, record);
  if (state === 'waiting') await awaitOpen(jobs, record);
  if (state !== 'ended') return record;
  // Otherwise a sandbox that has just ended for good would come back empty.
  await ownRecord(store, jobs.subject, record.id);
  const job = sessionJob(record.id, { ...record.settings, timeout });
  const session = await jobs.submit(job, { id: nextSessionId(record) });
  const resumed = { ...record, session, others: {} };
  const forgotten = Object.fromEntries(Object.keys(record.others).map((name) => [name, undefined]));
  try {
    await note(store, record, { ...forgotten, session });
    await awaitOpen(jobs, resumed);
    return resumed;
  } catch (error) {
    // It was killed meanwhile.
    if (!(await findRecord(store, record.id)))
      await discard(jobs.until(AbortSignal.timeout(CLEAN_UP_MS)), record.id, [session]).catch(() => {});
    throw error;
  }
}

/** Callers who resume a sandbox at the same time thus submit one job. Nobody else has the key to take the id first. */
function nextSessionId({ key, session }: SandboxRecord): string {
  return sha256(key + session).replace(/(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

/** For a call to a sandbox. One that is paused stays so, and its jobs fail, unless it was made to resume by itself. */
export async function awake(jobs: Jobs, record: SandboxRecord): Promise<SandboxRecord> {
  return record.settings.autoResume ? resume(jobs, record, record.settings.timeout) : record;
}

export async function setTimeLeft(jobs: Jobs, record: SandboxRecord, seconds: number): Promise<void> {
  const { store } = jobs.gateway;
  await jobs.run({ session: record.session, operation: { kind: 'extend', ...timesFor(seconds) } });
  const session = await sessionOf(store, record);
  if (session.state === 'open') await note(store, record, { facts: factsOf(session) });
}

/** It is a job even if there is time enough, so that the worker checks the caller's token against the session's. */
export async function keepAtLeast(jobs: Jobs, record: SandboxRecord, seconds: number): Promise<void> {
  const { expiresAt = '', idleMs } = await openSessionOf(jobs.gateway.store, record);
  // One that has just opened for the longest time cannot have that much again.
  if (Date.parse(expiresAt) < Date.now() + seconds * 1000 * NEARLY_ALL) await setTimeLeft(jobs, record, seconds);
  else await jobs.run({ session: record.session, operation: { kind: 'extend', idleMs } });
}

/** Throws if the sandbox is paused, with what the SDKs read as that. */
export async function requireRunning(jobs: Jobs, record: SandboxRecord): Promise<SessionStatus> {
  const { store } = jobs.gateway;
  const session = await sessionOf(store, record);
  if (session.state !== 'ended') return session;
  await ownRecord(store, jobs.subject, record.id);
  throw new ExecfleetError('idempotency_conflict', `the sandbox ${record.id} is paused; connect to it first`);
}

export async function pause(jobs: Jobs, record: SandboxRecord): Promise<void> {
  const { store } = jobs.gateway;
  await requireRunning(jobs, record);
  await store.closeSession(record.session, jobs.subject);
  await jobs.ended(record.session);
  // This also finds out if its time ran out first.
  await note(store, record, { facts: record.facts && { ...record.facts, endAt: new Date().toISOString() } });
}

/** Cancelling its session deletes its files, and no worker checks who cancels. */
function requireRightToKill(claims: Claims, forWhat: string): void {
  for (const capability of ['FilesystemRead', 'FilesystemWrite', 'FilesystemDelete'] as const)
    requireCapability(claims, capability, forWhat);
  if (claims.fs.some(({ prefix, mode }) => mode === 'rw' && contains(prefix, WORKSPACE))) return;
  throw new ExecfleetError('fs_denied', `${forWhat} needs a token with an rw grant for ${WORKSPACE}`);
}

export async function kill(jobs: Jobs, { id, session }: SandboxRecord): Promise<void> {
  const { gateway, caller } = jobs;
  requireRightToKill(caller.claims, 'killing a sandbox');
  await jobs.cancel(session);
  await jobs.ended(session).catch(unlessMissing);
  // The files of one that was paused, or pauses when it ends, are still there.
  if (!(await findRecord(gateway.store, id))) return;
  const deleting = await jobs.submit({ workspace: workspaceOf(id), operation: { kind: 'delete' } });
  const latest = await findRecord(gateway.store, id);
  // A session that has resumed it meanwhile would hold the deletion up.
  if (latest) await jobs.cancel(latest.session);
  await jobs.succeeded(deleting).catch(unlessMissing);
}

async function discard(jobs: Jobs, id: string, submitted: string[]): Promise<void> {
  const { gateway, subject } = jobs;
  await gateway.store.writeNotes({ subject, workspace: workspaceOf(id) }, 'drop');
  for (const job of submitted) await jobs.cancel(job);
  await jobs.succeeded(await jobs.submit({ workspace: workspaceOf(id), operation: { kind: 'delete' } }));
}
