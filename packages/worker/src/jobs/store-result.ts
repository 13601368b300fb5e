import { setTimeout as delay } from 'node:timers/promises';
import { type CommandResult, DEFAULTS, isExecfleetError, type JobError, type StoredResult } from '@execfleet/protocol';
import { type FinishOptions, hasFiles, type Store } from '@execfleet/store';
import { traceIdOf } from '@execfleet/telemetry';
import type { FinishedRun } from '../blobs/job-outputs.ts';
import type { AllowedJob, Delivery, DeniedJob, JobContext, WorkerContext } from '../context.ts';
import { denialAudit, denialResult, isFleetsFault, runResult } from './build-result.ts';
import { generationOf } from './execute.ts';
import type { RunningJob } from './running-job.ts';
import { describeEnding } from './tracing.ts';

const RETRY_MS = 500;

const LOGGED = { finished: 'job finished', retrying: 'job will be retried', refused: "job is no longer this worker's" };

export async function storeResult(
  context: WorkerContext,
  job: AllowedJob,
  attempt: RunningJob,
  run: FinishedRun,
  next: Delivery['next'],
): Promise<void> {
  const { attemptId, live } = attempt;
  const result = runResult(job, attempt, context.workspaces?.node, run);
  const hasWorkspace = context.workspaces?.has(generationOf(job, attempt));
  const ending = { how: 'ran', attemptId, hasWorkspace, areFilesOffloaded: run.areFilesOffloaded, next } as const;
  const tryToFinish = () => live.end().then(() => finish(context, job, result, { ...ending, unsent: live.hasUnsent }));
  if ((await tryToFinish()) !== 'watched') return;
  // A reader came at the last moment, and gets the output first.
  live.watch();
  await tryToFinish();
}

export async function storeDenial(context: WorkerContext, job: DeniedJob): Promise<void> {
  const result = denialResult(job);
  const cause = isFleetsFault(job) ? undefined : { kind: 'tool.call.denied', payload: denialAudit(job) };
  await finish(context, job, result, { how: 'unstarted', deniedBy: context.id, cause });
}

/** Tries again through an outage. If the result still cannot be stored, the lease runs out and the job is reported lost. */
async function finish(
  context: WorkerContext,
  job: JobContext,
  result: StoredResult,
  options: FinishOptions,
): ReturnType<Store['finish']> {
  const { store, log, sign, givingUp, count } = context;
  const { record, span } = job;
  const { id: jobId, attempt, outcome, exitCode, error, usage } = result;
  const signed = await sign(result);
  const traceId = traceIdOf(span.context);
  describeEnding(span, result);
  for (const deadline = performance.now() + DEFAULTS.outagePatienceMs; ; await delay(RETRY_MS)) {
    try {
      const effect = await store.finish(record, result, { ...options, ...signed, traceId });
      if (effect === 'finished' || effect === 'retrying') count?.(result);
      if (effect !== 'watched')
        log.info(
          { jobId, traceId, attempt, outcome, exitCode, code: error?.code, wallMs: usage.wallMs },
          LOGGED[effect],
        );
      return effect;
    } catch (failure) {
      if (isExecfleetError(failure, 'too_large'))
        return finish(context, job, withoutLargestPart(result, failure.toJSON()), options);
      if (givingUp.aborted || performance.now() > deadline) throw failure;
      log.warn({ jobId, traceId, err: failure }, 'could not store a result; trying again');
    }
  }
}

/** Leaves out the files, or else the output, or else the steps. How the job ended stays as it is. */
function withoutLargestPart(result: StoredResult, tooLarge: JobError): StoredResult {
  const { skippedFiles: _skipped, entries: _entries, ...rest } = result;
  const originalCode = result.error?.code === 'too_large' ? result.error.originalCode : result.error?.code;
  const refused = { ...rest, ok: false, error: { ...tooLarge, ...(originalCode && { originalCode }) }, files: {} };
  if (hasFiles(result)) return refused;
  const steps = result.steps?.flatMap((step) => [step, step.interactor, step.checker]) ?? [];
  if (![result, ...steps].some((each) => each?.stdout || each?.stderr)) return { ...refused, steps: undefined };
  return {
    ...withoutOutput(refused),
    steps: result.steps?.map((step) => ({
      ...withoutOutput(step),
      interactor: step.interactor && withoutOutput(step.interactor),
      checker: step.checker && withoutOutput(step.checker),
    })),
  };
}

function withoutOutput<Ending extends StoredResult | CommandResult>(ending: Ending): Ending {
  return {
    ...ending,
    ...{ stdout: '', stderr: '', stdoutCutAt: undefined, stderrCutAt: undefined },
    stdoutTruncated: ending.stdoutBytes > 0,
    stderrTruncated: ending.stderrBytes > 0,
  };
}
