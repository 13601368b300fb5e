// Where a job's collected files and whole output go: to Redis, or to the blob store.
import { BlobWriter, type DiskCache, Spool } from '@execfleet/blobs';
import {
  BLOB_BOUNDS,
  type Content,
  ExecfleetError,
  formatBytes,
  type OutputStream,
  type StoredResult,
  writesBlobs,
} from '@execfleet/protocol';
import type { BlobOutput, Run } from '@execfleet/sandbox';
import { OFFLOADED_TOTAL_BYTES } from '@execfleet/store';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { RunningJob } from '../jobs/running-job.ts';
import { requireBlobs, transferFault } from './worker-blobs.ts';

export interface FinishedRun extends Run, Pick<StoredResult, 'stdoutBlob' | 'stderrBlob' | 'endedBy' | 'steps'> {
  /** The live input that it was given. */
  input?: Content;
  areFilesOffloaded?: boolean;
  /** The snapshot that its workspace was made from for it. */
  restoredFrom?: string;
}

export class JobOutputs {
  /** Set if the job's files are collected as blobs. */
  readonly toBlobs: BlobOutput | undefined;
  readonly #worker: WorkerContext;
  readonly #job: AllowedJob;
  readonly #attempt: RunningJob;
  readonly #writer: BlobWriter | undefined;
  readonly #inRedis: ReturnType<WorkerContext['store']['filesWriter']>;
  readonly #streams: Partial<Record<OutputStream, Spool>> = {};
  #streamFault: unknown;
  /** Inline files wait here, in memory and then on disk, for as long as they may still go to the blob store. */
  #files: { pieces: Buffer[]; bytes: number; spool?: Spool } | undefined;

  constructor(worker: WorkerContext, allowed: AllowedJob, attempt: RunningJob) {
    const { job, claims, record, rules } = allowed;
    [this.#worker, this.#job, this.#attempt] = [worker, allowed, attempt];
    this.#inRedis = worker.store.filesWriter(attempt);
    if (worker.blobs && record.readsStore === worker.store.backend?.id) this.#files = { pieces: [], bytes: 0 };
    if (!writesBlobs(job)) return;
    requireBlobs(worker);
    const writer = new BlobWriter(worker.store.blobs(claims.sub), 'part');
    this.#writer = writer;
    const maxBytes = rules.policy.queue.blobBytes;
    const limit = `the subject's quota of ${formatBytes(maxBytes)} for blobs`;
    if (job.collectTo === 'blobs') this.toBlobs = { writer, maxBytes, limit };
    if (job.output?.blobs) this.#streams = { stdout: this.#newSpool(), stderr: this.#newSpool() };
  }

  /** Never throws: the job goes on, and `end` says that its output could not be kept. */
  writeOutput(stream: OutputStream, piece: Buffer): void {
    const spool = this.#streams[stream];
    if (!spool || this.#streamFault) return;
    try {
      const most = Math.min(this.#job.rules.policy.queue.blobBytes, BLOB_BOUNDS.blobBytes);
      if (spool.bytes + piece.length > most) {
        const message = `${stream} passed the ${formatBytes(most)} that it may have as a blob, and was not stored`;
        throw new ExecfleetError('too_large', message, { tooLarge: true });
      }
      this.#cache.checkFits(spool.bytes + piece.length);
      this.#add(spool, piece);
    } catch (error) {
      this.#streamFault = error;
    }
  }

  async writeFiles(piece: Buffer): Promise<void> {
    const files = this.#files;
    if (!files) return this.#inRedis.write(piece);
    files.pieces.push(piece);
    files.bytes += piece.length;
    if (files.bytes < OFFLOADED_TOTAL_BYTES) return;
    try {
      files.spool ??= this.#newSpool();
      for (let next = files.pieces[0]; next; next = files.pieces[0]) {
        this.#add(files.spool, next);
        files.pieces.shift();
      }
    } catch {
      await this.#moveFilesToRedis();
    }
  }

  /** Never rejects. If anything cannot be stored, the run has an error and none of what was lost. */
  async end(run: Run): Promise<FinishedRun> {
    const withError = (error: unknown, ran: FinishedRun): FinishedRun => ({
      ...ran,
      error: ran.error ?? transferFault(error),
    });
    const { stored: _, entryBlobs: __, ...bare } = run;
    const finished = await this.#endFiles(run).catch((error: unknown) => withError(error, { ...bare, files: {} }));
    return this.#endStreams(finished)
      .catch((error: unknown) => withError(error, finished))
      .finally(() => this.#writer?.release());
  }

  async #endFiles(run: Run): Promise<FinishedRun> {
    const { store } = this.#worker;
    const blobs = Object.values(run.files).flatMap(({ blob }) => blob ?? []);
    if (this.toBlobs) await this.#hold([...blobs, ...(run.entryBlobs ?? []), ...(run.stored ? [run.stored.tree] : [])]);
    const spool = Object.keys(run.files).length > 0 ? this.#files?.spool : undefined;
    if (spool && (await store.offloadFiles(this.#attempt, this.#job.claims.sub, spool)))
      return { ...run, areFilesOffloaded: true };
    await this.#moveFilesToRedis();
    await this.#inRedis.end();
    return run;
  }

  async #endStreams(run: FinishedRun): Promise<FinishedRun> {
    const [{ stdout, stderr }, writer] = [this.#streams, this.#writer];
    if (!stdout || !stderr || !writer || run.outcome === 'failed') return run;
    if (this.#streamFault) throw this.#streamFault;
    const stdoutBlob = (await writer.addFrom(() => stdout.read())).ref;
    const stderrBlob = (await writer.addFrom(() => stderr.read())).ref;
    await this.#hold([stdoutBlob, stderrBlob]);
    return { ...run, stdoutBlob, stderrBlob };
  }

  async #hold(refs: string[]): Promise<void> {
    if (refs.length === 0) return;
    await this.#writer?.flush();
    const isTransfer = ['download', 'list', 'read'].includes(this.#job.job.operation?.kind ?? '');
    await this.#worker.store.holdOutputs(this.#attempt, [...new Set(refs)], isTransfer ? 'transfer' : 'result');
  }

  async #moveFilesToRedis(): Promise<void> {
    const { spool, pieces = [] } = this.#files ?? {};
    this.#files = undefined;
    for await (const piece of spool?.read() ?? []) await this.#inRedis.write(piece);
    for (const piece of pieces) await this.#inRedis.write(piece);
  }

  get #cache(): DiskCache {
    return requireBlobs(this.#worker).cache;
  }

  #newSpool(): Spool {
    const spool = new Spool(this.#cache.directory);
    this.#job.defer(() => {
      this.#cache.charge(-spool.bytes);
      spool.close();
    });
    return spool;
  }

  #add(spool: Spool, piece: Buffer): void {
    spool.write(piece);
    this.#cache.charge(piece.length);
  }
}
