// Watching a directory is a job whose output is the changes. A client follows them, or asks for them now and then.
import { setTimeout as delay } from 'node:timers/promises';
import { absolutePath, changeEventOf, jobPath, pathSchema } from '@execfleet/dialects/e2b';
import { ExecfleetError, type FileChange, fileChangeSchema, quote } from '@execfleet/protocol';
import { z } from 'zod';
import type { Share } from '../../limits/budget.ts';
import type { Jobs } from './jobs.ts';
import { note } from './records.ts';
import type { Call, RpcService } from './rpc.ts';

/** A program asks right after it has made a change, which takes a moment to arrive. */
const ARRIVAL_MS = 30;

const watcherSchema = z.object({ watcherId: z.string() });

/** How far a job's output has been read, and the start of a line that was not whole yet. */
const cursorSchema = z.object({ after: z.int().default(0), rest: z.string().default('') });

type Cursor = z.output<typeof cursorSchema>;

export function addWatchMethods(service: RpcService): void {
  service.stream('WatchDir', { schema: pathSchema, keepAlive: { keepalive: {} } }, async (request, call) => {
    const id = await watch(request, call, call.timeoutMs);
    return async function* (jobs, share) {
      try {
        for await (const change of changesOf(jobs, id, share, cursorSchema.parse({})))
          yield change.change === 'ready' ? { start: {} } : { filesystem: changeEventOf(change) };
        await jobs.succeeded(id, share);
      } finally {
        await jobs.cancel(id).catch(() => {});
      }
    };
  });

  service.unary('CreateWatcher', pathSchema, async (request, call, share) => {
    const { jobs, sandbox } = call;
    const id = await watch(request, call, 'max');
    try {
      const changes = changesOf(jobs, id, share, cursorSchema.parse({}));
      if ((await changes.next()).done) await jobs.succeeded(id, share);
      await changes.return();
      await note(jobs.gateway.store, sandbox, { [noteOn(id)]: {} });
      return { watcherId: id };
    } catch (error) {
      await jobs.cancel(id).catch(() => {});
      throw error;
    }
  });

  service.unary('GetWatcherEvents', watcherSchema, async ({ watcherId: id }, call, share) => {
    const { jobs, sandbox } = call;
    const cursor = cursorOf(id, call);
    await delay(ARRIVAL_MS);
    const { state } = await jobs.gateway.store.peek(id);
    const events: object[] = [];
    for await (const change of changesOf(jobs, id, share, cursor, false))
      if (change.change !== 'ready') events.push(changeEventOf(change));
    if (state === 'finished' && events.length === 0) await jobs.succeeded(id, share);
    await note(jobs.gateway.store, sandbox, { [noteOn(id)]: cursor });
    return { events };
  });

  service.unary('RemoveWatcher', watcherSchema, async ({ watcherId: id }, call) => {
    cursorOf(id, call);
    await call.jobs.cancel(id);
    await note(call.jobs.gateway.store, call.sandbox, { [noteOn(id)]: undefined });
    return {};
  });
}

function watch(
  { path, recursive }: z.output<typeof pathSchema>,
  { jobs, sandbox, user }: Call,
  timeoutMs: Call['timeoutMs'],
): Promise<string> {
  const operation = { kind: 'watch', path: jobPath(absolutePath(path, user)), recursive } as const;
  return jobs.submit({ session: sandbox.session, operation, limits: { timeoutMs } }, { live: true });
}

/** Moves the cursor on. */
async function* changesOf(
  jobs: Jobs,
  id: string,
  share: Share,
  cursor: Cursor,
  follow = true,
): AsyncGenerator<FileChange, void> {
  for await (const { seq, text } of jobs.output(id, share, { after: cursor.after, follow })) {
    const lines = (cursor.rest + text).split('\n');
    Object.assign(cursor, { after: seq, rest: lines.pop() });
    for (const line of lines) yield fileChangeSchema.parse(JSON.parse(line));
  }
}

function noteOn(id: string): string {
  return `watcher:${id}`;
}

function cursorOf(id: string, { sandbox }: Call): Cursor {
  const noted = sandbox.others[noteOn(id)];
  if (noted === undefined) throw new ExecfleetError('not_found', `the sandbox has no watcher ${quote(id)}`);
  return cursorSchema.parse(JSON.parse(noted));
}
