import {
  isPlainObject,
  type JobInput,
  jobIdSchema,
  parseOrThrow,
  sandboxPathSchema,
  sessionLost,
} from '@execfleet/protocol';
import type { OpenBlobs } from '../client/blobs.ts';
import {
  readAwaitedOptions,
  readOptions,
  runOptionsSchema,
  submitOptionsSchema,
  waitOptionsSchema,
} from '../client/call-options.ts';
import type { JobHandle, Session, SessionRequest, SubmitOptions } from '../client/client.ts';
import { errorOf, filesOn, operateBy } from '../client/files.ts';
import type { Accepted, Submitting, Transport } from '../transport/transport.ts';
import { openConnection } from './connection.ts';

/** What a session needs of its client. */
export interface SessionHost {
  transport: Transport;
  send(job: unknown, options: Partial<Submitting>): Promise<Accepted>;
  handleFor(job: Accepted, signal: AbortSignal | undefined): JobHandle;
  openBlobs: OpenBlobs;
}

export async function openSession(
  host: SessionHost,
  request: SessionRequest = {},
  options?: SubmitOptions,
): Promise<Session> {
  const { token, signal } = readOptions(runOptionsSchema, options);
  const { idleMs, lifetimeMs, network, home, keepWorkspace, ...rest } = request;
  const openSession = JSON.parse(JSON.stringify({ idleMs, lifetimeMs, network, home, keepWorkspace }));
  const job = await host.send(isPlainObject(request) ? { ...rest, openSession } : request, { token, signal });
  const sessions = host.transport.sessions(token);
  const { state } = await sessions.awaitOpen(job.id, signal).catch(async (error: unknown) => {
    // The caller will never have its id, so nobody else would close it.
    await sessions.requestClose(job.id).catch(() => {});
    throw error;
  });
  if (state === 'open') return sessionOn(host, job.id, token);
  const result = await job.result(signal);
  throw result.error ? errorOf(result) : sessionLost(job.id, `ended as ${result.outcome} before it could be used`);
}

export function sessionOn(
  { transport, send, handleFor, openBlobs }: SessionHost,
  given: string,
  token?: string,
): Session {
  const id = parseOrThrow(jobIdSchema, given, "the session's id");
  const sessions = transport.sessions(token);
  const inHere = (job: JobInput): JobInput => (isPlainObject(job) ? { ...job, session: id } : job);

  // A session has room for only so many jobs at once, and a burst of calls should not fail for that.
  const sendHere = (job: JobInput, options: Partial<Submitting>): Promise<Accepted> =>
    send(inHere(job), { waitForRoom: true, ...options, token: options.token ?? token });
  const submit = async (job: JobInput, options: Partial<Submitting>): Promise<JobHandle> =>
    handleFor(await sendHere(job, options), options.signal);
  const operate = operateBy(async (make, options) => submit(await make(), options));

  const result: Session['result'] = async (options) =>
    transport.job(id, token).result(readOptions(waitOptionsSchema, options).signal);
  const close: Session['close'] = (options) => sessions.requestClose(id).then(() => result(options));
  const connect: Session['connect'] = (port, options) => {
    const call = readOptions(runOptionsSchema, options);
    return openConnection(
      (signal) => sendHere({ operation: { kind: 'connect', port } }, { ...call, signal }),
      call.signal,
    );
  };

  return {
    id,
    run: async (job, options) => (await submit(job, readAwaitedOptions(options))).result(),
    submit: async (job, options) => submit(job, { waitForRoom: false, ...readOptions(submitOptionsSchema, options) }),
    async spawn(job, options) {
      const hasInput = !isPlainObject(job) || job.stdin !== undefined || job.pty !== undefined;
      return submit(hasInput ? job : { ...job, stdin: { open: true } }, {
        ...readOptions(runOptionsSchema, options),
        live: true,
      });
    },
    ...filesOn(operate, (options) => openBlobs({ ...options, token: options.token ?? token }), sandboxPathSchema),
    connect,
    fetch: async (port, path, init) => (await import('./fetch.ts')).fetchThrough(() => connect(port), port, path, init),
    async forward(port, options) {
      if ((await sessions.read(id)).state === 'ended') throw sessionLost(id);
      return (await import('./forward.ts')).forwardTo(connect, port, options);
    },
    extend: async (times, options) => void (await operate({ operation: { ...times, kind: 'extend' } }, options)),
    status: () => sessions.read(id),
    result,
    close,
    [Symbol.asyncDispose]: async () => void (await close()),
  };
}
