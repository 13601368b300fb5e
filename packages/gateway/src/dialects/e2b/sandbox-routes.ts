// E2B's control API for sandboxes.
import {
  DEFAULT_TIMEOUT_S,
  egressSchema,
  isSelected,
  networkOf,
  newSandboxSchema,
  pageOf,
  sandboxIdOf,
  sandboxQuerySchema,
  settingsOf,
  timeoutSchema,
} from '@execfleet/dialects/e2b';
import { parseOrThrow } from '@execfleet/protocol';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { z } from 'zod';
import type { GatewayContext } from '../../context.ts';
import { callerOf } from '../../http/auth.ts';
import { respondToQuery } from '../../responses/json-response.ts';
import { accessTokenFor } from './access.ts';
import { type Jobs, jobsFor } from './jobs.ts';
import { create, keepAtLeast, kill, pause, requireRunning, resume, setTimeLeft } from './lifecycle.ts';
import { describe, findRecord, note, ownRecord, type SandboxRecord, sandboxGone } from './records.ts';
import { readRequest, withRequest } from './requests.ts';
import { templateNamed } from './templates.ts';

/** With no domain at all, the SDKs would send a program's requests to E2B's own. This one can never resolve. */
const NO_DOMAIN = 'ports-are-off.invalid';

const connectSchema = z.object({ timeout: timeoutSchema.default(DEFAULT_TIMEOUT_S) });
const newTimeoutSchema = z.object({ timeout: timeoutSchema });

/** For a route with the sandbox's id in its path. */
export async function sandboxIn(gateway: GatewayContext, reply: FastifyReply): Promise<[Jobs, SandboxRecord]> {
  const jobs = jobsFor(gateway, reply);
  return [jobs, await ownRecord(gateway.store, jobs.subject, String(Object(reply.request.params).id))];
}

async function infoOf(gateway: GatewayContext, record: SandboxRecord): Promise<object> {
  const view = await describe(gateway.store, record);
  if (!view) throw sandboxGone(record.id);
  return { ...view, domain: gateway.e2bDomain ?? NO_DOMAIN };
}

/** What the SDK needs to call a sandbox. */
export async function connectionTo({ gateway, caller }: Jobs, record: SandboxRecord): Promise<object> {
  return {
    ...(await infoOf(gateway, record)),
    envdAccessToken: await accessTokenFor(record, caller.token, 'envd'),
    trafficAccessToken: await accessTokenFor(record, caller.token, 'traffic'),
  };
}

export function withNextToken<Item>(reply: FastifyReply, { page, next }: { page: Item[]; next?: string }): Item[] {
  if (next !== undefined) reply.header('x-next-token', next);
  return page;
}

export function addSandboxRoutes(app: FastifyInstance, gateway: GatewayContext): void {
  const { store } = gateway;

  for (const version of ['', '/v2']) {
    app.post(`${version}/sandboxes`, (_, reply) =>
      withRequest(gateway, reply, { schema: newSandboxSchema }, async (asked) => {
        const [jobs, settings] = [jobsFor(gateway, reply), settingsOf(asked)];
        const { snapshot, ...template } = await templateNamed(jobs, asked.templateID);
        const record = await create(jobs, { ...settings, ...template }, snapshot);
        reply.code(201);
        return connectionTo(jobs, record);
      }),
    );

    app.post(`${version}/sandboxes/:id/connect`, async (_, reply) => {
      const { timeout } = await readRequest(gateway, reply, connectSchema);
      const [jobs, found] = await sandboxIn(gateway, reply);
      const record = await resume(jobs, found, timeout);
      await keepAtLeast(jobs, record, timeout);
      reply.code(record === found ? 200 : 201);
      return connectionTo(jobs, record);
    });
  }

  app.get('/v2/sandboxes', (request, reply) => {
    const query = parseOrThrow(sandboxQuerySchema, request.query, 'the query');
    const subject = callerOf(request).claims.sub;
    return respondToQuery(gateway, reply, async () => {
      const ids = (await store.workspaces(subject)).flatMap(({ name }) => sandboxIdOf(name) ?? []);
      const views = await Promise.all(
        ids.map(async (id) => {
          const record = await findRecord(store, id);
          const view = record?.subject === subject ? await describe(store, record) : undefined;
          return view && isSelected(view, query) ? [view] : [];
        }),
      );
      return withNextToken(
        reply,
        pageOf(views.flat(), ({ startedAt, sandboxID }) => `${startedAt}_${sandboxID}`, query),
      );
    });
  });

  app.get('/sandboxes/:id', async (_, reply) => {
    const [, record] = await sandboxIn(gateway, reply);
    return infoOf(gateway, record);
  });

  app.delete('/sandboxes/:id', async (_, reply) => {
    await kill(...(await sandboxIn(gateway, reply)));
    return reply.code(204).send();
  });

  app.post('/sandboxes/:id/timeout', async (_, reply) => {
    const { timeout } = await readRequest(gateway, reply, newTimeoutSchema);
    await setTimeLeft(...(await sandboxIn(gateway, reply)), timeout);
    return reply.code(204).send();
  });

  app.post('/sandboxes/:id/pause', async (_, reply) => {
    await pause(...(await sandboxIn(gateway, reply)));
    return reply.code(204).send();
  });

  app.put('/sandboxes/:id/network', async (_, reply) => {
    const egress = await readRequest(gateway, reply, egressSchema);
    const [jobs, record] = await sandboxIn(gateway, reply);
    await requireRunning(jobs, record);
    const operation = { kind: 'restrict', network: networkOf(egress) } as const;
    // This goes on if the caller leaves, or a resume would bring the earlier network back.
    await jobs.until(gateway.drain.forcedStop).run({ session: record.session, operation });
    await note(store, record, { settings: { ...record.settings, egress } });
    return reply.code(204).send();
  });
}
