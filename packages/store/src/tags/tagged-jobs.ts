// Lists, counts and cancels one subject's jobs by a tag.
import {
  canonicalJson,
  type JobCounts,
  type TagCancellation,
  type TaggedPage,
  type TagQuery,
} from '@execfleet/protocol';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { finishIfOverdue } from '../jobs/overdue.ts';
import { isoTime } from '../results/unrun-result.ts';
import { outcomeOfGroup, TAG_GROUPS } from './groups.ts';

/** For how long a cancel stores its waiting jobs' results itself. Sweeps store the rest. */
const FINISHING_MS = 1000;

const text = z.string().nullable();
const amount = z.coerce.number().nullable().catch(null);
const summarySchema = z.tuple([text, amount, text, text, amount]).catch([null, null, null, null, null]);
const rowSchema = z.tuple([z.string(), z.number(), z.number(), z.string(), z.number(), z.number(), summarySchema]);
const listSchema = z.tuple([z.number(), z.array(rowSchema)]);
const countsSchema = z.tuple([z.number(), z.number(), z.string()]);
const cancelSchema = z.tuple([z.number(), z.array(z.string()), z.coerce.boolean()]);

/** Newest first. */
export async function listTagged({ script }: StoreContext, subject: string, query: TagQuery): Promise<TaggedPage> {
  const { tag, state, outcome, ok, before = Number.MAX_SAFE_INTEGER, limit } = query;
  const wantsUnfinished = (which: string) => Number((state ?? which) === which && (outcome ?? ok) === undefined);
  const groups = Object.entries((state ?? 'finished') === 'finished' ? TAG_GROUPS : {})
    .filter(([name]) => outcome === undefined || outcome === outcomeOfGroup(name))
    .filter(([name]) => ok === undefined || ok === (name === 'ok'))
    .map(([, group]) => Number(group));
  const wanted = [wantsUnfinished('waiting'), wantsUnfinished('running'), ...groups];
  const [total, rows] = listSchema.parse(await script('listTagged', subject, tag, before, limit + 1, ...wanted));
  const jobs = rows.slice(0, limit).map(([id, seq, submittedAt, tags, isRunning, group, summary]) => {
    const [outcome, exitCode, errorCode, finishedAt, wallMs] = summary;
    return {
      ...{ id, seq, subject, tags: JSON.parse(tags), submittedAt: isoTime(submittedAt), finishedAt },
      state: group > 0 ? ('finished' as const) : isRunning ? ('running' as const) : ('waiting' as const),
      ...{ outcome, ok: group > 0 ? group === TAG_GROUPS.ok : null, exitCode, errorCode, wallMs },
    };
  });
  return { jobs, total, next: rows.length > limit ? (jobs.at(-1)?.seq ?? null) : null };
}

export async function countTagged({ script }: StoreContext, subject: string, tag: string): Promise<JobCounts> {
  const [unfinished, running, json] = countsSchema.parse(await script('countTagged', subject, tag));
  const sizes = z.record(z.string(), z.number()).parse(JSON.parse(json));
  const counts: JobCounts = { waiting: unfinished - running, running, finished: 0, ok: sizes.ok ?? 0, outcomes: {} };
  for (const [name, size] of Object.entries(sizes).filter(([, size]) => size > 0)) {
    counts.finished += size;
    counts.outcomes[outcomeOfGroup(name)] = (counts.outcomes[outcomeOfGroup(name)] ?? 0) + size;
  }
  return counts;
}

/** No job that has the tag starts once the first script has run, even if this process dies then. */
export async function cancelTagged(
  context: StoreContext,
  subject: string,
  tag: string,
  by: string | null,
): Promise<TagCancellation> {
  const mark = async (...payload: string[]) =>
    cancelSchema.parse(await context.replicated('cancelTagged', subject, tag, ...payload));
  let page = await mark(canonicalJson({ by, subject, tag }));
  const [jobs, pages] = [page[0], [page[1]]];
  while (page[2]) {
    page = await mark();
    pages.push(page[1]);
  }
  const deadline = performance.now() + FINISHING_MS;
  for (const ids of pages)
    if (performance.now() < deadline) await Promise.all(ids.map((id) => finishIfOverdue(context, id)));
  return { tag, jobs };
}
