// Compiles a program once for many jobs. The cache is the fleet's own: an idempotency key names the job that has
// already compiled the same files with the same command, for the same subject.
import { isExecfleetError } from '../errors/errors.ts';
import { idempotencyDigest, type JobInput, parseJob } from '../job/job.ts';
import type { Limits } from '../job/limits.ts';
import type { Result } from '../result/result.ts';
import { compileStep, type Program, programFields } from './program-steps.ts';

/** Keys change this often, so that an upgraded compiler comes into use. */
const KEY_LIFE_MS = 3_600_000;
/** A key whose result cannot be reused is passed over for the next. After so many, the job gets no key. */
const KEYS_TRIED = 8;
/** No caller cancels a job that others may be waiting for, so it must leave the queue by itself. */
const EXPIRES_IN_MS = 3_600_000;

/** Undefined for a language that is not compiled. The job's `files` are what it made. */
export function compileJob(program: Program, limits?: Partial<Limits>): JobInput | undefined {
  const step = compileStep(program, limits);
  const { outputs, arch, imageDigest } = program.language;
  return (
    step && {
      ...programFields(program),
      steps: [step],
      collect: outputs,
      requires: arch ? { arch } : undefined,
      expiresInMs: EXPIRES_IN_MS,
      // This makes it part of the key. A program from an image's last version may not run in its next.
      metadata: imageDigest ? { imageDigest } : undefined,
    }
  );
}

/** Resolves to an earlier result only if compiling again would give the same. */
export async function compileCached(job: JobInput, run: (job: JobInput) => Promise<Result>): Promise<Result> {
  const began = Date.now();
  const name = `compile:${idempotencyDigest(parseJob(job))}:${Math.floor(began / KEY_LIFE_MS)}`;
  for (let tried = 0; tried < KEYS_TRIED; tried++) {
    const result = await run({ ...job, idempotencyKey: `${name}:${tried}` }).catch((error: unknown) => {
      if (!isExecfleetError(error, 'idempotency_conflict', 'not_found')) throw error;
    });
    if (result && (isRepeatable(result) || endedSince(result, began))) return result;
  }
  return run(job);
}

function isRepeatable({ outcome, error, steps }: Result): boolean {
  const [step] = steps ?? [];
  return outcome === 'exited' && !error && step !== undefined && (step.ok || !step.limitsHit);
}

// Such a job ran for this caller too, even if another caller sent it.
function endedSince({ provenance, evicted }: Result, since: number): boolean {
  return !evicted && Date.parse(provenance.finishedAt) >= since;
}
