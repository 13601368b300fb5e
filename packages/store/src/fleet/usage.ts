import { type SubjectUsage, subjectUsageSchema, type UsagePage, type UsageQuery } from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { isoTime } from '../results/unrun-result.ts';
import { pageBySubject } from './subjects.ts';

const amount = z.number();

const replySchema = subjectUsageSchema.pick({ waiting: true, running: true, storedBytes: true }).extend({
  totals: z.object({ since: amount, jobs: amount, cpuMs: amount, wallMs: amount, memoryMibMs: amount }).optional(),
  limits: z.object({
    perSubject: amount,
    runningPerSubject: amount.optional(),
    workspacesPerSubject: amount,
    sessionsPerSubject: amount,
    blobBytes: amount,
    weight: amount.default(1),
  }),
  quota: z.object({ limitMs: amount, usedMs: amount, periodMs: amount, resetsAt: amount }).optional(),
});

/** One subject's usage, or a page of all subjects', in the order of their names. */
export async function readUsage(context: StoreContext, query: UsageQuery): Promise<UsagePage> {
  const { items, next } = await pageBySubject(context, query, async (subject) => [await usageOf(context, subject)]);
  return { subjects: items, next };
}

async function usageOf({ script }: StoreContext, subject: string): Promise<SubjectUsage> {
  const { totals, limits, quota, ...present } = replySchema.parse(
    JSON.parse(String(await script('readUsage', subject))),
  );
  const { since = null, jobs = 0, cpuMs = 0, wallMs = 0, memoryMibMs = 0 } = totals ?? {};
  return {
    ...{ subject, since: isoTime(since), jobs, cpuMs, wallMs, memoryMibSeconds: memoryMibMs / 1000 },
    ...present,
    limits: {
      waiting: limits.perSubject,
      running: limits.runningPerSubject ?? null,
      workspaces: limits.workspacesPerSubject,
      sessions: limits.sessionsPerSubject,
      blobBytes: limits.blobBytes,
      weight: limits.weight,
    },
    cpuQuota: quota ? { ...quota, resetsAt: new Date(quota.resetsAt).toISOString() } : null,
  };
}
