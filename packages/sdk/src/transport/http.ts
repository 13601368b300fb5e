import {
  acceptedSchema,
  drainStatusSchema,
  fleetStatusSchema,
  hasAllContents,
  isExecfleetError,
  type JobStatus,
  jobStatusSchema,
  type Result,
  revocationSchema,
  takenSchema,
  withFilesEvicted,
  workspaceStatusSchema,
  writeInputs,
} from '@execfleet/protocol';
import { isTransient, throughOutages, unlessAborted } from '@execfleet/runtime';
import { headersOf, inSpan, SpanKind, startSpan, type TraceHeaders } from '@execfleet/telemetry';
import { z } from 'zod';
import { requireToken } from '../settings/settings.ts';
import { GatewayClient, pathSegment, type RequestOptions, TruncatedResponseError } from './gateway-client.ts';
import { httpArchive } from './http-archive.ts';
import { httpBlobs } from './http-blobs.ts';
import { httpOrchestration } from './http-orchestration.ts';
import { outputOverHttp } from './http-output.ts';
import { httpPipeline } from './http-pipeline.ts';
import { httpSessions } from './http-sessions.ts';
import { readOverHttp } from './http-streams.ts';
import type { Accepted, Transport } from './transport.ts';

/** Under the 30 s after which many proxies give up on a request. */
const LONG_POLL_S = 25;
/** Short, because an abort has to wait for the request: breaking it off could lose the id of an accepted job. */
const SUBMIT_POLL_S = 1;

const workspacesSchema = z.object({ workspaces: z.array(workspaceStatusSchema) });

export async function openHttpTransport(url: string, ownToken: string | undefined): Promise<Transport> {
  const gateway = new GatewayClient(url);
  await gateway.json('/ready', z.object({ status: z.literal('ready') }), {});
  const attributes = { 'http.request.method': 'POST', 'server.address': new URL(url).hostname };
  const posting = { kind: SpanKind.CLIENT, attributes };
  const own = (): string => requireToken({ token: ownToken });

  async function read(id: string, call: RequestOptions, waitS = 0): Promise<JobStatus> {
    const get = () => gateway.json(`${pathOf(id)}?wait=${waitS}`, jobStatusSchema, { ...call, heldMs: waitS * 1000 });
    // The gateway truncates its response if the result's files are evicted or changed meanwhile. Asking again shows
    // which.
    const status = await get().catch((error: unknown) =>
      error instanceof TruncatedResponseError ? get() : Promise.reject(error),
    );
    if (status.state !== 'finished') return status;
    return { ...status, result: hasAllContents(status.result) ? status.result : withFilesEvicted(status.result) };
  }

  async function result(id: string, call: RequestOptions): Promise<Result> {
    for (;;) {
      // A proxy may fail every long poll. The retry does not wait, which distinguishes such a proxy from an outage.
      let tries = 0;
      const status = await throughOutages(
        () => read(id, call, tries++ === 0 ? LONG_POLL_S : 0),
        `ask for the result of job ${id} when it is back`,
        call.signal,
      );
      if (status.state === 'finished') return status.result;
    }
  }

  function accepted(id: string, token: string): Accepted {
    return {
      id,
      result: (signal) => result(id, { token, signal }),
      output: (reading) => outputOverHttp(gateway, token, pathOf(id), reading),
      requestCancel: () => gateway.json(`${pathOf(id)}/cancel`, jobStatusSchema, { token, body: {} }),
      async sendInput(body) {
        const call = { token, body, heldMs: LONG_POLL_S * 1000 };
        for (;;) {
          try {
            return void (await gateway.json(`${pathOf(id)}/input?waitForRoom=${LONG_POLL_S}`, z.object({}), call));
          } catch (error) {
            if (!isTransient(error, 'queue_full')) throw error;
          }
        }
      },
    };
  }

  /** Gives `send` the target and the options of a request that submits, and traces it. */
  function submitting<Value>(
    path: string,
    { waitForRoom = true, live = false },
    send: (target: string, call: { heldMs: number; headers: TraceHeaders }) => Promise<Value>,
  ): Promise<Value> {
    const waitS = waitForRoom ? SUBMIT_POLL_S : 0;
    return inSpan(startSpan(`POST ${path}`, posting), ({ context }) =>
      send(`${path}?waitForRoom=${waitS}&live=${live}`, { heldMs: waitS * 1000, headers: headersOf(context) }),
    );
  }

  function post<Schema extends z.ZodType>(path: string, schema: Schema, call: RequestOptions, options = {}) {
    return submitting(path, options, (target, common) => gateway.json(target, schema, { ...call, ...common }));
  }

  /** The id comes at once, in a header. A quick job's result follows in the body, which saves a second request. */
  async function submitAwaited(token: string, body: object, waitForRoom: boolean): Promise<Accepted> {
    const { id, early } = await submitting('/v1/jobs', { waitForRoom }, async (target, { heldMs, headers }) => {
      let onHeaders: RequestOptions['onHeaders'];
      const idInHeader = new Promise<string | null>((resolve) => {
        onHeaders = (given) => resolve(given.get('x-job-id'));
      });
      const answer = gateway.json(target, acceptedSchema, {
        ...{ token, body, onHeaders, heldMs: heldMs + SUBMIT_POLL_S * 1000 },
        headers: { ...headers, prefer: `wait=${SUBMIT_POLL_S}` },
      });
      const id = (await Promise.race([idInHeader, answer.then(() => null)])) ?? (await answer).id;
      return { id, early: answer.catch(() => undefined) };
    });
    return {
      ...accepted(id, token),
      async result(signal) {
        const given = (await (signal ? unlessAborted(early, signal) : early))?.result;
        return given && hasAllContents(given) ? given : result(id, { token, signal });
      },
    };
  }

  const submit: Transport['submit'] = async ({ job, contents }, options) => {
    const { token, waitForRoom = false, live, isAwaited, signal } = options;
    const body = { ...job, ...writeInputs(job, contents) };
    const mayBeShort = isAwaited && !live && !job.collect && !job.operation;
    for (;;) {
      signal?.throwIfAborted();
      try {
        if (mayBeShort) return await submitAwaited(token, body, waitForRoom);
        return accepted((await post('/v1/jobs', acceptedSchema, { token, body }, { waitForRoom, live })).id, token);
      } catch (error) {
        if (!waitForRoom || !isTransient(error, 'queue_full')) throw error;
      }
    }
  };

  return {
    submit,
    pipeline: () => httpPipeline(gateway, { post, submit, accepted }, LONG_POLL_S),
    orchestration: httpOrchestration(gateway, own),
    job: (id, token) => accepted(id, token ?? own()),
    sessions: (token) => httpSessions(gateway, () => token ?? own(), LONG_POLL_S),
    revoke: async (tokenId) => gateway.json('/v1/revocations', revocationSchema, { token: own(), body: { tokenId } }),
    inspect: async (id) => read(id, { token: own() }),
    async withContents(stored) {
      if (hasAllContents(stored)) return stored;
      const status = await read(stored.id, { token: own() }).catch((error: unknown) =>
        isExecfleetError(error, 'not_found') ? undefined : Promise.reject(error),
      );
      return status?.state === 'finished' && !status.result.evicted ? status.result : withFilesEvicted(stored);
    },
    workspaces: async () =>
      (await gateway.json('/v1/workspaces?own=true', workspacesSchema, { token: own() })).workspaces,
    blobs: async (token, signal) => httpBlobs(gateway, token, signal),
    drain: async (node, request) =>
      gateway.json(`/v1/nodes/${pathSegment(node)}/drain?request=${request}`, drainStatusSchema, {
        token: own(),
        body: {},
      }),
    status: async () => gateway.json('/v1/status', fleetStatusSchema, { token: own() }),
    read: (stream, reading) => readOverHttp(gateway, own(), stream, reading),
    stepGroup: async ({ stream, group }, body) =>
      gateway.json(`/v1/groups/${stream}/${group}`, takenSchema, { token: own(), body }),
    async deleteGroup({ stream, group }) {
      await gateway.json(`/v1/groups/${stream}/${group}`, z.object({}), { token: own(), method: 'DELETE' });
    },
    archive: async () => httpArchive(gateway, own, true),
    close: () => gateway.close(),
  };
}

function pathOf(id: string): string {
  return `/v1/jobs/${pathSegment(id)}`;
}
