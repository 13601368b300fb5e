import { isExecfleetError, type JobInput, parseJobWithContents, parseOrThrow } from '@execfleet/protocol';
import { z } from 'zod';
import { gradingOn } from '../grading/grade.ts';
import { openSession, type SessionHost, sessionOn } from '../sessions/session.ts';
import { loadSettings, requireToken, type Settings } from '../settings/settings.ts';
import { streamClient } from '../streams/stream-client.ts';
import type { Accepted, Submitting, Transport } from '../transport/transport.ts';
import { blobsOn, type OpenBlobs } from './blobs.ts';
import {
  readAwaitedOptions,
  readId,
  readOptions,
  revokeOptionsSchema,
  runManyOptionsSchema,
  runOptionsSchema,
  submitOptionsSchema,
  waitOptionsSchema,
} from './call-options.ts';
import { createCanceller } from './cancelling.ts';
import type { Client, JobHandle } from './client.ts';
import { drain } from './drain.ts';
import { orchestrationClient } from './orchestration.ts';
import { runMany } from './run-many.ts';
import { tokenIdOf } from './token-id.ts';
import { type SubmitInTurn, workspaceOn } from './workspace.ts';

/** What is left out comes from `EXECFLEET_*` variables, and then from the file `env` in `dir`. */
export interface ConnectOptions {
  /** A gateway, `https://…`. Give this or `redisUrl`. */
  url?: string;
  /** `redis://`, `rediss://`, `redis+sentinel://`, `redis+cluster://` or `unix:///path`. */
  redisUrl?: string;
  namespace?: string;
  /** Needed to submit, and through a gateway also to read. */
  token?: string;
  /** With `redisUrl`: the notary or its directory, for the audit events that Redis no longer has, and for receipts. */
  notaryUrl?: string;
  notaryDir?: string;
  /** With `redisUrl`: the fleet's blob store, a directory or `s3://bucket/prefix`. */
  blobStore?: string;
  /** The state directory, `.execfleet` by default. */
  dir?: string;
}

const optional = z.string().optional();
const optionsSchema = z
  .strictObject({
    url: optional,
    redisUrl: optional,
    namespace: optional,
    token: optional,
    notaryUrl: optional,
    notaryDir: optional,
    blobStore: optional,
    dir: optional,
  })
  .refine(({ url, redisUrl }) => url === undefined || redisUrl === undefined, 'must have url or redisUrl, not both');

/** Throws `unavailable` if the fleet cannot be reached. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  return connectWith(loadSettings(parseOrThrow(optionsSchema, options, "connect's options")));
}

/** Each is loaded only if it is used. */
export async function openTransport(settings: Settings): Promise<Transport> {
  if (settings.url === undefined) return (await import('../transport/redis.ts')).openRedisTransport(settings);
  return (await import('../transport/http.ts')).openHttpTransport(settings.url, settings.token);
}

export async function connectWith(settings: Settings): Promise<Client> {
  return clientOver(await openTransport(settings), settings);
}

export function clientOver(transport: Transport, settings: Settings): Client {
  const { handleFor, flushed } = createCanceller();
  const close = (): Promise<void> => flushed().then(transport.close);
  const existing = (id: unknown): JobHandle => handleFor(transport.job(readId(id)), undefined);

  async function send(
    written: unknown,
    { token = settings.token, ...options }: Partial<Submitting>,
    via: Pick<Transport, 'submit'> = transport,
  ): Promise<Accepted> {
    // Stands for a job that could not even be read, so that it is refused in its place among the others.
    if (isExecfleetError(written)) throw written;
    options.signal?.throwIfAborted();
    return via.submit(parseJobWithContents(written), { ...options, token: requireToken({ token }) });
  }

  // A job with large inputs takes longer to be accepted, and must not be overtaken meanwhile.
  const lastInLine = new Map<string, Promise<unknown>>();
  const submitInTurn: SubmitInTurn = async (name, make, options) => {
    const sent = Promise.resolve(lastInLine.get(name)).then(async () => send(await make(), options));
    const leave = (): boolean => lastInLine.get(name) === settled && lastInLine.delete(name);
    const settled: Promise<unknown> = sent.then(leave, leave);
    lastInLine.set(name, settled);
    return handleFor(await sent, options.signal);
  };

  async function submit(job: JobInput, options: Partial<Submitting>): Promise<JobHandle> {
    if (typeof job?.workspace === 'string') return submitInTurn(job.workspace, async () => job, options);
    return handleFor(await send(job, options), options.signal);
  }

  const openBlobs: OpenBlobs = async ({ token = settings.token, signal }) =>
    transport.blobs(requireToken({ token }), signal);

  const running: Pick<Client, 'run' | 'submit'> = {
    submit: async (job, options) => submit(job, readOptions(submitOptionsSchema, options)),
    run: async (job, options) => (await submit(job, readAwaitedOptions(options))).result(),
  };

  const sessionHost: SessionHost = { transport, send, handleFor, openBlobs };

  return {
    ...running,
    job: existing,
    openSession: (request, options) => openSession(sessionHost, request, options),
    session: (id, options) =>
      sessionOn(sessionHost, id, readOptions(runOptionsSchema.pick({ token: true }), options).token),
    sessions: () => transport.sessions().list(),
    workspace: (name) => workspaceOn(running, submitInTurn, openBlobs, name),
    workspaces: transport.workspaces,
    snapshots: async (options) => (await openBlobs(readOptions(runOptionsSchema, options))).snapshots(),
    blobs: blobsOn(openBlobs),
    drain: (node, options) => drain(transport, node, options),
    async *output(id, options) {
      yield* existing(id).output(options);
    },
    async *runMany(jobs, options) {
      const { token, ...pacing } = readOptions(runManyOptionsSchema, options);
      const pipeline = transport.pipeline?.();
      // Leaving the loop ends a wait for room, but only the caller's own signal cancels.
      const submitOne = async (job: unknown, giveUp: AbortSignal): Promise<JobHandle> =>
        handleFor(
          await send(job, { token, signal: giveUp, waitForRoom: true, isAwaited: true }, pipeline),
          pacing.signal,
        );
      yield* runMany(submitOne, jobs, { ...pacing, hasRoom: pipeline?.hasRoom });
    },
    result: async (id, options) => existing(id).result(readOptions(waitOptionsSchema, options)),
    cancel: async (id, options) => existing(id).cancel(readOptions(waitOptionsSchema, options)),
    async revoke(which) {
      const { token = '', tokenId } = readOptions(revokeOptionsSchema, which);
      return transport.revoke(tokenId ?? (await tokenIdOf(token, settings)));
    },
    inspect: async (id) => transport.inspect(readId(id)),
    status: transport.status,
    ...orchestrationClient(transport.orchestration),
    ...gradingOn({ ...running, status: transport.status, blobs: blobsOn(openBlobs) }, settings.token),
    ...streamClient(transport),
    close,
    [Symbol.asyncDispose]: close,
  };
}
