// The inputs of a job that has steps. Each command is given only its own.
import { readFile } from 'node:fs/promises';
import {
  CHUNK_BYTES,
  type Command,
  type Content,
  contentsOf,
  ExecfleetError,
  type Expectation,
  formatBytes,
  refOf,
  type SandboxPlan,
  STEP_BOUNDS,
  sha256,
} from '@execfleet/protocol';
import { chunkReader, type Defer, withCleanUp } from '@execfleet/runtime';
import { treesIn } from '../blobs/locate-inputs.ts';
import { type InlineInputs, inlineInputsOf, type StagedInputs, stageInputs } from '../blobs/stage-inputs.ts';
import { holdInCache, requireBlobs } from '../blobs/worker-blobs.ts';
import type { AllowedJob, WorkerContext } from '../context.ts';

export class StepInputs {
  readonly #worker: WorkerContext;
  readonly #job: AllowedJob;
  readonly #isInStore: InlineInputs['isInStore'];
  /** The inputs that came through Redis, by their digests. */
  readonly #inline = new Map<string, Buffer>();

  static async load(worker: WorkerContext, allowed: AllowedJob): Promise<StepInputs> {
    const { chunks, isInStore } = inlineInputsOf(worker, allowed);
    const inputs = new StepInputs(worker, allowed, isInStore);
    allowed.defer(() => chunks.return?.());
    const read = chunkReader(chunks);
    for (const content of contentsOf(allowed.job)) {
      if (isInStore(content)) continue;
      const pieces: Buffer[] = [];
      for await (const piece of read(content.bytes)) pieces.push(piece);
      inputs.#inline.set(content.sha256, Buffer.concat(pieces));
    }
    return inputs;
  }

  private constructor(worker: WorkerContext, allowed: AllowedJob, isInStore: InlineInputs['isInStore']) {
    this.#worker = worker;
    this.#job = allowed;
    this.#isInStore = isInStore;
  }

  /** `made` has those of the command's inputs that the worker has made itself, by their digests. */
  stage(
    command: Command,
    plan: SandboxPlan,
    { signal, defer, made }: { signal: AbortSignal; defer: Defer; made?: ReadonlyMap<string, Buffer> },
  ): Promise<StagedInputs> {
    const { located } = this.#job;
    const isInStore = (content: Content): boolean => this.#isInStore(content) && !made?.has(content.sha256);
    const pieces = contentsOf({ stdin: command.stdin, files: command.files })
      .filter((content) => content.bytes > 0 && !isInStore(content))
      .map((content) => made?.get(content.sha256) ?? this.#inline.get(content.sha256) ?? Buffer.alloc(0));
    const own = command.references && located && { ...located, trees: treesIn(command.references, located.openTrees) };
    const request = { ...this.#job, job: command, plan, located: own, defer };
    return stageInputs(this.#worker, request, signal, { chunks: inChunks(pieces), isInStore });
  }

  async readExpected(expected: NonNullable<Expectation['stdout']>, signal: AbortSignal): Promise<Buffer> {
    if ('blob' in expected) return this.#readBlob(expected.blob, signal);
    if (this.#isInStore(expected)) return this.#readBlob(refOf(expected.sha256), signal);
    const data = this.#inline.get(expected.sha256);
    if (data && sha256(data) === expected.sha256) return data;
    throw new ExecfleetError('unavailable', 'the stored bytes of the expected output are not those of its digest');
  }

  #readBlob(ref: string, signal: AbortSignal): Promise<Buffer> {
    const blobs = requireBlobs(this.#worker).of(this.#job.claims.sub);
    return withCleanUp(async (defer) => readFile(await holdInCache(defer, signal)(() => blobs.file(ref))));
  }
}

/** Before the job starts, so that it does not fail at its last case. */
export function checkExpectedSizes({ steps = [] }: AllowedJob['job'], sizes: ReadonlyMap<string, number>): void {
  for (const [at, { expect }] of steps.entries()) {
    const bytes = expect?.stdout && 'blob' in expect.stdout ? (sizes.get(expect.stdout.blob) ?? 0) : 0;
    if (bytes <= STEP_BOUNDS.comparedBytes) continue;
    const field = `steps[${at}].expect.stdout`;
    const message = `${field} has ${formatBytes(bytes)}, and an expected output may have ${formatBytes(STEP_BOUNDS.comparedBytes)}`;
    throw new ExecfleetError('too_large', message, { field, tooLarge: true });
  }
}

/** A launcher takes messages of a bounded size. */
async function* inChunks(contents: Buffer[]): AsyncGenerator<Buffer, void> {
  for (const data of contents)
    for (let at = 0; at < data.length; at += CHUNK_BYTES) yield data.subarray(at, at + CHUNK_BYTES);
}
