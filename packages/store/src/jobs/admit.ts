import { randomUUID } from 'node:crypto';
import { grantsOf } from '@execfleet/policy/tokens';
import {
  CHUNK_BYTES,
  type Claims,
  canonicalJson,
  compiledIfHot,
  contentsOf,
  digestOf,
  ExecfleetError,
  idempotencyDigest,
  inputBytesOf,
  type Job,
  memoryAskedBy,
  noSuchBlob,
  referencesOf,
  sha256,
  takesInput,
} from '@execfleet/protocol';
import { type Context, headersOf, inSpan, messagingSpan, traceIdOf } from '@execfleet/telemetry';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import { needsOf } from '../delivery/needs.ts';
import { abandonInputs, uploadInputs } from '../payloads/chunks.ts';
import { isOffloaded, offloadInputs } from '../payloads/offload.ts';
import { toPairs } from '../redis/hashes.ts';
import { finishedChannel } from '../redis/pubsub.ts';
import { reportServer } from '../redis/server-report.ts';
import { finishIfOverdue, tokenRevoked } from './overdue.ts';
import { queueFull, scopeSchema } from './queue-full.ts';
import { trackedOf } from './tracked.ts';

const TRY_AGAIN_MS = 250;

const READING_OPERATIONS = ['read', 'list', 'download', 'snapshot'];

/** These do not wait for a session that has their workspace. */
const BESIDE_A_SESSION = [...READING_OPERATIONS, 'write'];

const RANKS = { high: -1, normal: 0, low: 1 };

export interface Submission {
  job: Job;
  /** The bytes of its inputs. */
  contents?: readonly Buffer[];
  token: string;
  /** As the token states them. A worker verifies them later. */
  claims: Pick<Claims, 'sub' | 'jti'> & Partial<Claims>;
  /** Random by default. */
  id?: string;
}

export interface AdmitOptions {
  /** How long to wait if the queue is full. A producer that waits is not recorded as refused. */
  waitForRoomMs?: number;
  signal?: AbortSignal;
  /** Has its output passed on from the start. */
  live?: boolean;
  /** The trace that it belongs to. By default, the program's active one. */
  trace?: Context;
  /** The address of the inbox that is to get its result. */
  replyTo?: string;
}

const replySchema = z.union([
  z.tuple([z.literal('accepted'), z.string(), releasedSchema]),
  z.tuple([z.enum(['conflict', 'lost']), z.string()]),
  z.tuple([z.literal('missing'), z.number()]),
  z.tuple([z.enum(['revoked', 'outlasts', 'upload', 'report'])]),
  z.tuple([z.literal('full'), scopeSchema, z.number(), z.coerce.boolean(), z.number(), z.literal(1).optional()]),
]);

/** Resolves to the job's id once it is stored, which is an earlier job's if the idempotency key is. */
export function admit(context: StoreContext, submission: Submission, options: AdmitOptions = {}): Promise<string> {
  const { id = randomUUID() } = submission;
  return inSpan(messagingSpan('send', context.namespace, id, options.trace), async (sending) => {
    const { job, contents = [], claims } = submission;
    let accepted: string | undefined;
    while (accepted === undefined) {
      const offloaded = await offloadInputs(context, claims.sub, job, contents);
      accepted = await send(context, id, { ...submission, offloaded }, options, sending.context);
    }
    sending.span.setAttribute('messaging.message.id', accepted);
    return accepted;
  });
}

/** Resolves to undefined if an offloaded input has expired, as it may during a long wait for room. */
async function send(
  context: StoreContext,
  id: string,
  { job, contents: all = [], token, claims, offloaded }: Submission & { offloaded: string[] },
  { waitForRoomMs = 0, signal, live, replyTo }: AdmitOptions,
  trace: Context,
): Promise<string | undefined> {
  const { sub: subject, jti: tokenId } = claims;
  const { idempotencyKey: key, priority = 'normal', retries = 0, expiresInMs, tags, callback } = job;
  const delayMs = job.delayMs || undefined;
  const json = canonicalJson(job);
  const jobSha256 = sha256(json);
  // The rest of a callback's URL often holds a key.
  const asked = { tags, delayMs, callback: callback && new URL(callback.url).origin };
  const payload = canonicalJson({ jobSha256, subject, tokenId, traceId: traceIdOf(trace), ...asked });
  const keyDigest = key === undefined ? undefined : digestOf([subject, key]);
  const hasOffloaded = offloaded.length > 0;
  const large = hasOffloaded ? contentsOf(job).map(isOffloaded) : undefined;
  const contents = large ? all.filter((_, at) => !large[at]) : all;
  const inputBytes = large ? contents.reduce((sum, { length }) => sum + length, 0) : inputBytesOf(job);
  const references = referencesOf(job);
  const blobs = [
    ...references.map(({ ref, isTree }) => [ref, isTree ? 'tree' : 'blob']),
    ...offloaded.map((ref) => [ref, 'inline']),
  ];
  const chunks = Math.ceil(inputBytes / CHUNK_BYTES);
  // These go into the job's record as they are.
  const flags = {
    offloaded: hasOffloaded ? 1 : undefined,
    readsStore: job.collect || job.operation ? context.backend?.id : undefined,
    watched: live || takesInput(job) ? 1 : undefined,
  };
  const texts = {
    grants: takesInput(job) ? JSON.stringify({ ...grantsOf(claims), hasTerminal: job.pty && true }) : undefined,
    ...headersOf(trace),
  };
  const options = JSON.stringify({
    keyDigest,
    rank: RANKS[priority],
    memory: memoryAskedBy(job),
    needs: needsOf(job, json, claims, hasOffloaded),
    expiresInMs,
    delayMs,
    tokenExpiresAt: delayMs && claims.exp && claims.exp * 1000,
    tracked: trackedOf(job, claims),
    workspace: job.workspace,
    deletes: job.operation?.kind === 'delete' || undefined,
    restores: job.operation?.kind === 'restore' || undefined,
    restoresLost: job.restoreLost || undefined,
    blobs: blobs.length > 0 ? blobs : undefined,
    transfers: job.operation?.kind === 'write' || undefined,
    reads: READING_OPERATIONS.includes(job.operation?.kind ?? '') || undefined,
    isSession: job.openSession && true,
    discards: job.openSession?.keepWorkspace === 'if-closed' || undefined,
    session: job.session,
    runsBeside:
      (job.workspace !== undefined && !delayMs && BESIDE_A_SESSION.includes(job.operation?.kind ?? '')) || undefined,
    hasTerminal: job.pty && true,
    inputBytes,
    chunks,
    willWait: waitForRoomMs > 0,
    fields: toPairs({ retries, replyTo, ...flags, ...texts }),
    fieldBytes: Buffer.byteLength(Object.values(texts).join('')),
  });
  const args = [
    id,
    subject,
    tokenId,
    json,
    key === undefined ? '' : idempotencyDigest(job),
    token,
    payload,
    options,
    chunks === 1 ? Buffer.concat(contents) : '',
  ];

  let [isStaged, hasReported] = [false, false];
  try {
    for (const deadline = performance.now() + waitForRoomMs; ; ) {
      signal?.throwIfAborted();
      const reply = compiledIfHot(replySchema).parse(await context.replicated('admit', ...args, Number(hasReported)));
      hasReported = reply[0] === 'report';
      switch (reply[0]) {
        case 'report':
          await reportServer(context);
          break;
        case 'upload':
          isStaged = true;
          await uploadInputs(context, id, contents, inputBytes);
          break;
        case 'accepted':
          isStaged &&= reply[1] !== id;
          await context.enqueue(reply[2]);
          return reply[1];
        case 'lost':
          isStaged = false;
          // If this fails, a sweep gives the job its result.
          await finishIfOverdue(context, id).catch(() => {});
          return id;
        case 'conflict':
          throw conflict(reply[1]);
        case 'missing': {
          const reference = references[reply[1] - 1];
          if (reference) throw noSuchBlob(reference);
          return undefined;
        }
        case 'revoked':
          throw tokenRevoked();
        case 'outlasts': {
          const message =
            "delayMs ends after the job's token expires; use a shorter delay, or a token that lasts longer";
          throw new ExecfleetError('invalid_args', message, { field: 'delayMs' });
        }
        case 'full': {
          const [, scope, bound, isPermanent, unsealedBytes, isOwn] = reply;
          if (isPermanent || performance.now() >= deadline)
            throw queueFull({ scope, bound, subject, isPermanent, unsealedBytes, isOwnBound: isOwn === 1 });
          // There may be room once one of the subject's jobs has ended.
          await context.pubsub.whileListening({ channels: [finishedChannel(subject)], signal }, (wait) =>
            wait(TRY_AGAIN_MS),
          );
        }
      }
    }
  } finally {
    if (isStaged) await abandonInputs(context, id, inputBytes);
  }
}

function conflict(earlier: string): ExecfleetError {
  return new ExecfleetError(
    'idempotency_conflict',
    `idempotencyKey belongs to job ${earlier}, which differs from this one; send the very same job, or use a new key`,
    { field: 'idempotencyKey' },
  );
}
