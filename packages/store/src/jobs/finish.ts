import {
  bytesOf,
  canonicalJson,
  compiledIfHot,
  type JobRequest,
  MIB,
  type StoredResult,
  sha256,
} from '@execfleet/protocol';
import { contextFrom, traceIdOf } from '@execfleet/telemetry';
import { z } from 'zod';
import type { StoreContext } from '../context.ts';
import { releasedSchema } from '../delivery/enqueue.ts';
import { resultTooLarge } from '../payloads/chunks.ts';
import { summaryOf } from '../results/summary.ts';
import { type JobRecord, readRecord } from './load.ts';

const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 30_000;
/** About what it takes to say where in the blob store a result's files are. */
const POINTER_BYTES = 400;

export type FinishOptions = {
  /** An event to go just before the result's own. */
  cause?: { kind: string; payload: object };
  /** For the result's event, if no worker's event has the job's command. */
  args?: JobRequest;
  /** Asks for the job that gets this one's slot, which then need not go through BullMQ. */
  next?: { worker: string; take(id: string, record: JobRecord | undefined): void };
  /** The result as canonical JSON, and the digest of that, if the caller has them. */
  json?: string | Buffer;
  digest?: string;
  /** For the audit events. By default, that of the job's sender. */
  traceId?: string;
  /** The job's workspace is on its node's disk. */
  hasWorkspace?: boolean;
  /** The bytes of its inline files are in the blob store. */
  areFilesOffloaded?: boolean;
} & (
  | { how: 'unstarted' | 'corrupt'; deniedBy?: string }
  /** `lost` takes effect only if the lease has run out. */
  | { how: 'ran' | 'lost'; attemptId: string /** The worker has output that it has not passed on. */; unsent?: boolean }
);

const replySchema = z
  .tuple([z.enum(['finished', 'retrying', 'watched', 'too_large']), releasedSchema], z.unknown())
  .nullable();

const nextJobSchema = z.tuple([z.string(), z.unknown()]);

/**
 * Stores the result, unless the job has a retry left for it. Nothing changes if it is `refused` or `watched`,
 * or if this throws `too_large` for a result that must be sent again with less in it.
 */
export async function finish(
  { replicated, enqueue }: StoreContext,
  { subject, retries, traceparent }: Pick<JobRecord, 'subject' | 'retries' | 'traceparent'>,
  result: StoredResult,
  {
    cause,
    args,
    next,
    hasWorkspace,
    areFilesOffloaded,
    json = canonicalJson(result),
    digest = sha256(json),
    traceId = traceIdOf(contextFrom({ traceparent })),
    ...ending
  }: FinishOptions,
): Promise<'finished' | 'retrying' | 'watched' | 'refused'> {
  const { id, attempt, outcome, exitCode, signal, error, usage, provenance, limitsHit, backgroundKilled } = result;
  const event = { attempt, outcome, errorCode: error?.code ?? null, worker: provenance.worker, subject, traceId };
  const delayMs = 'attemptId' in ending && attempt <= retries && isFleetFault(result) && backoffAfter(attempt);
  const options = {
    ...ending,
    attempt,
    outcome,
    ok: result.ok,
    usage: [usage.cpuMs, usage.wallMs, (usage.peakMemoryBytes / MIB) * usage.wallMs].map(Math.round),
    workspaceOutcome: error?.code === 'workspace_lost' ? 'missing' : hasWorkspace ? 'made' : undefined,
    workspaceBytes: provenance.workspace?.bytes ?? undefined,
    nextFor: next?.worker,
    fileBytes: fileBytesInRedis(result, areFilesOffloaded),
    canShrink: Boolean(result.stdout || result.stderr || result.steps) || hasFiles(result),
    // The sizes of its stdout and stderr leave out the output of its steps. See peek.ts.
    summary: [...summaryOf(result), ...(result.steps ? ['resultLength', String(json.length)] : [])],
    cause: cause && { kind: cause.kind, payload: canonicalJson({ ...cause.payload, traceId }) },
    retry: delayMs && { delayMs, payload: canonicalJson({ ...event, delayMs }) },
  };
  const { tokenId, capabilities, program, sha256: digests } = provenance;
  const origins = { tokenId, capabilities, program, jobSha256: digests.job, policySha256: digests.policy };
  const finished = canonicalJson({
    ...event,
    ...origins,
    args,
    imageSha256: digests.image,
    exitCode,
    signal,
    usage,
    limitsHit,
    backgroundKilled,
    steps: result.steps && {
      count: result.steps.length,
      ok: result.steps.filter(({ ok }) => ok).length,
      skipped: result.steps.filter((step) => step.outcome === 'skipped').length,
    },
    session: provenance.session,
    endedBy: result.endedBy,
    input: result.stdinBytes === undefined ? undefined : { bytes: result.stdinBytes, sha256: digests.stdin },
    resultSha256: digest,
  });
  const metadata = Object.keys(result.metadata).length > 0 ? canonicalJson(result.metadata) : '';

  const reply = compiledIfHot(replySchema).parse(
    await replicated('finish', id, json, metadata, finished, JSON.stringify(options)),
  );
  if (!reply) return 'refused';
  const [effect, released, extra] = reply;
  if (effect === 'too_large') throw resultTooLarge('output and files', extra);
  if (extra !== undefined) {
    const [nextId, described] = nextJobSchema.parse(extra);
    const record = readRecord(nextId, described);
    next?.take(nextId, record === 'newer' ? undefined : record);
  }
  await enqueue(released);
  return effect;
}

function fileBytesInRedis(result: StoredResult, isOffloaded = false): number {
  if (Object.values(result.files).some(({ blob }) => blob)) return 0;
  const bytes = bytesOf({ files: result.files });
  return isOffloaded ? Math.min(bytes, POINTER_BYTES) : bytes;
}

export function hasFiles({ files, skippedFiles, entries }: StoredResult): boolean {
  return Boolean(Object.keys(files).length > 0 || skippedFiles || entries);
}

function isFleetFault({ outcome, error }: StoredResult): boolean {
  if (outcome === 'failed') return error?.code === 'sandbox_unavailable' || error?.code === 'unavailable';
  return outcome === 'worker_lost';
}

// The random part keeps one dead worker's jobs from all coming back at once.
function backoffAfter(attempt: number): number {
  return Math.round(Math.min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), LONGEST_BACKOFF_MS) * (1 + Math.random() / 4));
}
