// E2B's snapshots and forks. They have a sandbox's files, and not its memory.
import {
  controlStatusOf,
  DEFAULT_TIMEOUT_S,
  forkCountSchema,
  isSnapshotCalled,
  newSnapshotSchema,
  pageOf,
  snapshotIdOf,
  snapshotJob,
  snapshotQuerySchema,
  timeoutSchema,
  viewOfSnapshot,
} from '@execfleet/dialects/e2b';
import { requireCapability } from '@execfleet/policy';
import { ExecfleetError, parseOrThrow, quote } from '@execfleet/protocol';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { GatewayContext } from '../../context.ts';
import { reportedErrorOf } from '../../http/error-handler.ts';
import { respondToQuery } from '../../responses/json-response.ts';
import { type Jobs, jobsFor, unlessMissing } from './jobs.ts';
import { create, kill, requireRunning } from './lifecycle.ts';
import type { SandboxRecord } from './records.ts';
import { readRequest } from './requests.ts';
import { connectionTo, sandboxIn, withNextToken } from './sandbox-routes.ts';
import { isImageName, snapshotsOf } from './templates.ts';

const forkSchema = z.object({ timeout: timeoutSchema.default(DEFAULT_TIMEOUT_S), count: forkCountSchema });

export function addSnapshotRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const { store } = gateway;

  app.post('/sandboxes/:id/snapshots', async (_, reply) => {
    const { name } = await readRequest(gateway, reply, newSnapshotSchema);
    if (name !== undefined && isImageName(gateway, name))
      throw new ExecfleetError('invalid_args', `${quote(name)} is a template already; give the snapshot another name`);
    const ref = await takeSnapshot(...(await sandboxIn(gateway, reply)), { name });
    return reply.code(201).send(viewOfSnapshot({ snapshotID: snapshotIdOf(ref), name }));
  });

  app.post('/sandboxes/:id/fork', async (_, reply) => {
    const { timeout, count } = await readRequest(gateway, reply, forkSchema);
    const [jobs, record] = await sandboxIn(gateway, reply);
    requireCapability(jobs.caller.claims, 'FilesystemDelete', 'forking a sandbox');
    // These go on if the caller leaves, so that what they make can be removed.
    const steady = jobs.until(gateway.drain.forcedStop);
    const ref = await takeSnapshot(steady, record);
    async function fork(): Promise<object> {
      const copy = await create(steady, { ...record.settings, timeout }, ref);
      copies.push(copy);
      return { sandbox: await connectionTo(steady, copy) };
    }
    function failed(thrown: unknown): object {
      const error = reportedErrorOf(thrown, reply.log);
      return { error: { code: controlStatusOf(error), message: error.message } };
    }
    const copies: SandboxRecord[] = [];
    const results = await Promise.all(Array.from({ length: count }, () => fork().catch(failed)));
    if (jobs.signal.aborted) await Promise.allSettled(copies.map((copy) => kill(steady, copy)));
    await store
      .deleteBlob(jobs.caller.claims, ref)
      .catch((error: unknown) => reply.log.warn({ err: error, ref }, "could not delete a fork's snapshot"));
    return reply.code(201).send(results);
  });

  app.get('/snapshots', (request, reply) => {
    const { sandboxID, name, ...paging } = parseOrThrow(snapshotQuerySchema, request.query, 'the query');
    return respondToQuery(gateway, reply, async () => {
      const selected = (await snapshotsOf(jobsFor(gateway, reply))).filter(
        (each) => (sandboxID ?? each.sandbox) === each.sandbox && (name === undefined || isSnapshotCalled(each, name)),
      );
      const paged = pageOf(selected, ({ takenAt, snapshotID }) => `${takenAt}_${snapshotID}`, paging);
      return withNextToken(reply, paged).map(viewOfSnapshot);
    });
  });

  app.delete<{ Params: { id: string } }>('/templates/:id', async ({ params: { id } }, reply) => {
    const jobs = jobsFor(gateway, reply);
    requireCapability(jobs.caller.claims, 'FilesystemDelete', 'deleting a snapshot');
    const called = (await snapshotsOf(jobs)).filter((each) => isSnapshotCalled(each, id));
    if (called.length === 0) throw new ExecfleetError('not_found', `there is no snapshot ${quote(id)}`);
    for (const { ref } of called) await store.deleteBlob(jobs.caller.claims, ref).catch(unlessMissing);
    return reply.code(204).send();
  });
}

async function takeSnapshot(
  jobs: Jobs,
  record: SandboxRecord,
  listing?: { name: string | undefined },
): Promise<string> {
  const { image } = await requireRunning(jobs, record);
  const { stored } = await jobs.run(snapshotJob(record.id, listing && { ...listing, image }));
  if (stored) return stored.tree;
  throw new ExecfleetError('unavailable', 'the worker did not say where the snapshot is');
}
