// The tags, delays and callbacks of a fault run.
import { randomUUID } from 'node:crypto';
import type { AuditEvent } from 'execfleet';
import { Webhook } from 'standardwebhooks';
import { expect } from 'vitest';
import { eventually } from '../support/host/host-traces.ts';
import { all } from '../support/redis/redis.ts';
import type { Fleet } from './fleet.ts';
import { persistently } from './jobs.mjs';

const CANCELLED_A_ROUND = 10;

/** Submits jobs that would wait for longer than the run, and cancels them by their tag. */
export async function cancelSomeByTag({ client, receiver }: Fleet, round: number) {
  const job = { argv: ['true'], delayMs: '30m', tags: { doomed: String(round) }, callback: { url: receiver.url } };
  for (let count = 0; count < CANCELLED_A_ROUND; count++) {
    const idempotencyKey = randomUUID();
    await persistently(() => client.submit({ ...job, idempotencyKey }));
  }
  await persistently(() => client.cancelJobs({ tag: `doomed:${round}` }));
}

/** What does not settle is for the checker to report. */
export async function settle({ client }: Fleet, timeout: number) {
  const unsettled = ({ waiting, running, callbacks }) => waiting + running + callbacks.pending;
  await eventually(async () => expect(unsettled(await client.status())).toBe(0), timeout).catch(() => {});
}

export async function listTagged({ client }: Fleet) {
  const subjects = await client.usage();
  return (
    await Promise.all(subjects.map(({ subject }) => all(client.listJobs({ tag: 'run:faults', subject }))))
  ).flat();
}

export async function callbacksOf({ receiver, redis }: Fleet, events: AuditEvent[]) {
  const secrets = await redis.admin.hgetall('execfleet:{default}:subject-callback-secrets');
  const submitted = events.filter(({ kind }) => kind === 'job.submitted');
  const subjects = new Map(submitted.map(({ jobId, payload }) => [jobId, payload.subject]));
  return receiver.taken.map(({ headers, body }) => {
    const webhook = new Webhook(JSON.parse(secrets[subjects.get(headers['webhook-id'])]).secret);
    // Not `verify`, which refuses what is more than five minutes old.
    const signature = webhook.sign(headers['webhook-id'], new Date(headers['webhook-timestamp'] * 1000), body);
    return { result: JSON.parse(body).data, isSigned: signature === headers['webhook-signature'] };
  });
}

export function* ofOrchestration({ events, results, callbacks, tagged, usage }) {
  const resultOf = new Map(results.map((result) => [result.id, result]));
  const called = new Set(callbacks.map(({ result }) => result.id));
  const listed = new Map(tagged.map(({ id, outcome }) => [id, outcome]));
  for (const { jobId, payload } of events.filter(({ kind }) => kind === 'job.submitted')) {
    const { outcome, provenance } = resultOf.get(jobId) ?? {};
    if (payload.callback && !called.has(jobId)) yield `callbacks: none came for ${jobId}`;
    if (payload.tags?.run && listed.get(jobId) !== outcome) yield `tags: ${jobId} is listed as ${listed.get(jobId)}`;
    if (payload.tags?.doomed && outcome !== 'cancelled') yield `tags: ${jobId} was to be cancelled, and is ${outcome}`;
    if (Date.parse(provenance?.startedAt) < Date.parse(provenance?.submittedAt) + (payload.delayMs ?? 0))
      yield `delays: ${jobId} started early`;
  }
  for (const { result, isSigned } of callbacks) {
    if (!isSigned || result.outcome !== resultOf.get(result.id)?.outcome)
      yield `callbacks: that of ${result.id} is unsigned, or is not its result`;
  }
  const counted = usage.reduce((sum, { jobs }) => sum + jobs, 0);
  if (counted !== results.length) yield `usage: ${counted} jobs are counted, of ${results.length}`;
}
