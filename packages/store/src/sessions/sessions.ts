// A session is a job, so its record says where it stands. Its worker adds the rest once the sandbox is ready.
import {
  canonicalJson,
  ExecfleetError,
  quote,
  type SessionList,
  type SessionStatus,
  sessionStatusSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { pageBySubject, type SubjectSelection } from '../fleet/subjects.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { isJobId } from '../jobs/load.ts';
import { finishIfOverdue } from '../jobs/overdue.ts';
import { fromPairs } from '../redis/hashes.ts';
import { awaitJob, lookUpAndExpire, type WaitOptions } from '../results/results.ts';

const replySchema = z.tuple([z.string(), z.string(), z.string(), z.array(z.string())]).nullable();

const factsSchema = sessionStatusSchema.omit({ id: true, subject: true, state: true, jobs: true, terminals: true });

export type SessionFacts = z.infer<typeof factsSchema>;

export function noSuchSession(id: string): ExecfleetError {
  return new ExecfleetError(
    'not_found',
    `there is no session ${quote(id)} in this namespace, or its retention has ended`,
  );
}

export async function readSession(context: StoreContext, id: string): Promise<SessionStatus> {
  const status = await findSession(context, id);
  if (status) return status;
  throw noSuchSession(id);
}

/** Those that are open or waiting, the oldest first. */
export async function listSessions(context: StoreContext, subject: string): Promise<SessionStatus[]> {
  const ids = await context.call((client) => client.smembers(`${context.prefix}session:of:${subject}`));
  const found = await Promise.all(ids.map((id) => findSession(context, id)));
  const order = ({ openedAt = '~', id }: SessionStatus): string => `${openedAt} ${id}`;
  return found
    .flatMap((status) => (status && status.state !== 'ended' ? [status] : []))
    .sort((one, other) => (order(one) < order(other) ? -1 : 1));
}

export async function describeSessions(context: StoreContext, selection: SubjectSelection): Promise<SessionList> {
  const { items, next } = await pageBySubject(context, selection, (subject) => listSessions(context, subject));
  return { sessions: items, next };
}

/** Resolves once the session is open, or has ended without that. */
export function awaitSession(context: StoreContext, id: string, options: WaitOptions): Promise<SessionStatus> {
  return awaitJob(context, id, options, async () => {
    const { overdueInMs } = await lookUpAndExpire(context, id);
    const status = await readSession(context, id);
    return { ended: status.state === 'waiting' ? undefined : status, subject: status.subject, overdueInMs };
  });
}

/** An open session is still open when this resolves. `by` is the subject that asks, if the caller knows it. */
export async function closeSession(context: StoreContext, id: string, by: string | null): Promise<void> {
  const { state, subject } = await readSession(context, id);
  if (state === 'ended') return;
  await context.replicated('stop', id, 'closed', canonicalJson({ by, subject }));
  await finishIfOverdue(context, id);
}

export async function announceSession(
  { script }: StoreContext,
  { jobId, attemptId }: Attempt,
  facts: SessionFacts,
): Promise<void> {
  await script('announceSession', jobId, attemptId, JSON.stringify(facts));
}

async function findSession({ script }: StoreContext, id: string): Promise<SessionStatus | undefined> {
  const reply = isJobId(id) ? replySchema.parse(await script('describeSession', id)) : null;
  if (!reply) return undefined;
  const [state, subject, facts, members] = reply;
  if (state === 'finished' || !facts) return { id, subject, state: state === 'finished' ? 'ended' : 'waiting' };
  const hasTerminal = fromPairs(members);
  const jobs = Object.keys(hasTerminal);
  const terminals = jobs.filter((job) => hasTerminal[job] === '1');
  return { id, subject, state: 'open', ...factsSchema.parse(JSON.parse(facts)), jobs, terminals };
}
