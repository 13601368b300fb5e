import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { checkAgainstToken, imageFor, type Policy, requireCapability } from '@execfleet/policy';
import {
  type Claims,
  digestOf,
  ExecfleetError,
  formatBytes,
  isExecfleetError,
  type Job,
  type JobError,
  type JobPlan,
  KIB,
  messageOf,
  parseStoredJob,
  quote,
  readJobJson,
  referencesOf,
  salvageMetadata,
  takesInput,
} from '@execfleet/protocol';
import { startPeriodicTask } from '@execfleet/runtime';
import { type JobRecord, workspaceLost } from '@execfleet/store';
import { inSpan, startSpan } from '@execfleet/telemetry';
import { locateInputs } from '../blobs/locate-inputs.ts';
import { transferFault } from '../blobs/worker-blobs.ts';
import type { AllowedJob, DeniedJob, JobContext, WorkerContext } from '../context.ts';
import { largestSessionOf } from '../intake/memory-budget.ts';
import { checkExpectedSizes } from '../steps/step-inputs.ts';
import { leastMemoryOf } from '../steps/step-memory.ts';
import { copySnapshot } from '../workspaces/restore-snapshot.ts';
import type { Workspace } from '../workspaces/workspace-disk.ts';
import { loadJob } from './load-job.ts';

/** A longer job is parsed, digested and audited in a turn of the event loop each. */
const LONG_JOB_CHARACTERS = 64 * KIB;
/** Well within the time after which a job that has not started is offered to other workers. */
const KEEP_EVERY_MS = 500;

/** The job's image is being pulled, or the job went elsewhere or the worker began to drain meanwhile. This is no fault. */
export class AuthorizationAbandoned extends Error {}

/** Trusts nothing that the producer checked. Whatever goes wrong, expected or not, is a denial. */
export async function authorizeJob(
  worker: WorkerContext,
  { record, span, defer, session }: Pick<JobContext, 'record' | 'span' | 'defer' | 'session'>,
): Promise<AllowedJob | DeniedJob> {
  const known: JobContext = {
    record,
    span,
    defer,
    session,
    worker: worker.id,
    rules: worker.rules,
    metadata: {},
    jobSha256: null,
  };
  const verdict = await inSpan(startSpan('authorize', {}, span.context), () =>
    decide(worker, known).catch((error: unknown) => ({
      allowed: false as const,
      error: denialFor(worker, record, error),
    })),
  );
  const isLong = record.job.length > LONG_JOB_CHARACTERS;
  if (isLong) await nextTurn();
  if (known.job) known.jobSha256 = digestOf(known.job);
  if (isLong) await nextTurn();
  return Object.assign(known, verdict);
}

/** Adds to `known` as it goes, so that a denial can say as much about the job as was established. */
async function decide(worker: WorkerContext, known: JobContext) {
  const { record, rules } = known;
  const written = readJobJson(record.job);
  known.metadata = salvageMetadata(written);
  const job = parseStoredJob(written);
  known.job = job;
  const claims = await rules.tokens.verify(record.token);
  known.claims = claims;
  // Or a job could be counted against, and shown to, another subject.
  if (claims.sub !== record.subject) {
    const message = `the job was queued for ${quote(record.subject)}, who is not its token's subject`;
    throw new ExecfleetError('unauthenticated', message);
  }
  // Or it could run beside the other jobs of its workspace.
  if (job.workspace !== record.workspace?.name)
    throw new ExecfleetError('invalid_args', "the job was not queued in its workspace's queue");
  checkSession(job, known);
  // Confining a process takes about as long as the rest of this and the audit event.
  if (job.session !== undefined && known.session && !takesInput(job))
    known.defer(known.session.opened.open.prepare(job.user === 'job'));
  for (const [name, value] of Object.entries(job.requires ?? {})) {
    const message = `the job requires ${name}=${value}, which the worker that holds its workspace does not have`;
    if (worker.labels[name] !== value) throw new ExecfleetError('permission_denied', message, { field: 'requires' });
  }

  if (job.operation?.kind === 'restore' && (record.workspace?.generation || record.workspace?.isStored))
    requireCapability(claims, 'FilesystemDelete', 'restoring over a workspace that exists');

  const found = findWorkspace(worker, record);
  const sandbox = await sandboxFor(worker, known, job, claims);
  const { copy, fault } = await bringBack(worker, known, job, claims);
  const workspace = record.workspace?.restoreFrom ? copy?.workspace : found;
  const inWorkspace = workspace ? sandbox.inWorkspace(workspace.directory, workspace.changes) : sandbox;
  const view = (job.session !== undefined && known.session?.venue) || inWorkspace;
  const judged = known.session?.shells.applyTo(job) ?? job;
  const verdict = await worker.authorizer.authorize(judged, claims, rules.policy, view, () =>
    isStillToRun(worker, record.id),
  );
  if (!verdict) throw new AuthorizationAbandoned();
  if (!verdict.allowed) known.session?.shells.recoverFrom(verdict.error, job);
  // Without the workspace's files, a refusal may be wrong.
  if (!verdict.allowed) return fault ? { ...verdict, error: fault } : verdict;
  if (hasVanished(worker, record, job, workspace)) throw workspaceLost(job.workspace ?? '', 'missing');
  if (job.session === undefined) checkMemory(verdict.plan, worker.capacity.budgetBytes, rules.policy);
  const inputs =
    fault || !(job.references ?? (job.steps && referencesOf(job).length > 0))
      ? { fault }
      : await locateInputs(worker, claims.sub, job, verdict.plan).then((located) => ({ located }), asFault);
  if ('located' in inputs) checkExpectedSizes(job, inputs.located.sizes);
  return { ...verdict, job, claims, sandbox, workspace, copy, ...inputs };
}

/** Or the job could get into a session, or past its workspace's queue, by a forged record. */
function checkSession({ session: id, workspace, operation }: Job, { record, session }: JobContext): void {
  const { job, claims } = session?.opened.grant ?? {};
  const isBeside = workspace !== undefined && workspace === job?.workspace && claims?.sub === record.subject;
  const mayRunBeside = isBeside && operation && operation.kind !== 'delete' && operation.kind !== 'restore';
  if (id !== record.session && !mayRunBeside)
    throw new ExecfleetError('invalid_args', 'the job was not queued for its session');
}

/** A workspace that is only in the store is copied first, so that the job is judged by the files that it will see. */
async function bringBack(
  worker: WorkerContext,
  { record, defer }: JobContext,
  job: Job,
  claims: Claims,
): Promise<Pick<AllowedJob, 'copy' | 'fault'>> {
  const { workspaces, store, draining } = worker;
  const { name, restoreFrom } = record.workspace ?? {};
  if (!workspaces || !name || !restoreFrom) return {};
  checkAgainstToken(job, claims);
  const identity = { subject: claims.sub, name, generation: randomUUID() };
  const unwanted = new AbortController();
  const signal = AbortSignal.any([draining, unwanted.signal]);
  const keep = async () => ((await isStillToRun(worker, record.id)) ? store.keepInOutbox(record.id) : unwanted.abort());
  // If Redis cannot be reached, the worst that follows is that another worker makes a copy too.
  const keeping = startPeriodicTask(KEEP_EVERY_MS, keep, () => {});
  const made = await copySnapshot(worker, workspaces, identity, restoreFrom, { signal, defer })
    .then((copy) => ({ copy }), asFault)
    .finally(() => void keeping.stop());
  if (signal.aborted) throw new AuthorizationAbandoned();
  return made;
}

function asFault(error: unknown): Pick<AllowedJob, 'fault'> {
  return { fault: transferFault(error) };
}

/** A job whose image is being pulled goes back to Redis, which has it wait without a slot. */
async function sandboxFor({ images }: WorkerContext, { record, rules }: JobContext, job: Job, claims: Claims) {
  // First, so that a job that will be denied starts no pull.
  if (job.image ?? rules.policy.defaultImage) checkAgainstToken(job, claims);
  const name = imageFor(job, claims, rules.policy);
  if (name === undefined) return rules.sandbox;
  const source = rules.policy.images.get(name)?.source ?? '';
  const image = await images.take(name, source, { id: record.id, sentAtMs: record.submittedAt ?? 0 });
  if (!image) throw new AuthorizationAbandoned();
  return rules.sandbox.inImage(image);
}

function denialFor({ draining, log }: WorkerContext, { id }: JobRecord, error: unknown): JobError {
  if (error instanceof AuthorizationAbandoned || (isExecfleetError(error, 'unavailable') && draining.aborted))
    throw new AuthorizationAbandoned();
  if (isExecfleetError(error)) return error.toJSON();
  log.error({ jobId: id, err: error }, 'could not authorise a job');
  return { code: 'unavailable', message: `the worker could not check the job: ${messageOf(error)}` };
}

// A job that has not started is soon offered to other workers too, and each of them would pay for the same verdict.
async function isStillToRun(worker: WorkerContext, id: string): Promise<boolean> {
  return !worker.draining.aborted && loadJob(worker, { id }).then(Boolean, () => true);
}

function findWorkspace({ workspaces }: WorkerContext, { subject, workspace }: JobRecord): Workspace | undefined {
  if (!workspace) return undefined;
  if (workspaces) return workspaces.find({ subject, name: workspace.name, generation: workspace.generation ?? '' });
  const message = 'this worker was started with a policy that allows no workspaces';
  throw new ExecfleetError('permission_denied', message, { field: 'workspace' });
}

function hasVanished({ workspaces }: WorkerContext, record: JobRecord, job: Job, found?: Workspace): boolean {
  if (record.workspace?.generation === undefined || record.workspace.restoreFrom) return false;
  if (job.operation?.kind === 'delete' || job.operation?.kind === 'restore') return false;
  return found ? !workspaces?.isIntact(found) : !record.workspace.isNew;
}

// A job comes to a worker that is too small only if its pool has no larger one.
function checkMemory(plan: JobPlan, budget: number, policy: Policy): void {
  const bytes = plan.kind === 'steps' ? leastMemoryOf(plan) : plan.limits.memoryBytes;
  const [most, what] = plan.kind === 'openSession' ? [largestSessionOf(policy, budget), ' for sessions'] : [budget, ''];
  if (bytes <= most) return;
  const message = `limits.memoryBytes is ${formatBytes(bytes)}, and no worker that could run the job has that much (this one has ${formatBytes(most)}${what}); ask for less, or raise a worker's --memory-budget`;
  throw new ExecfleetError('permission_denied', message, { field: 'limits.memoryBytes' });
}
