// The file operations that a workspace and a session both have.
import { statSync } from 'node:fs';
import { readWhole } from '@execfleet/blobs';
import {
  type DirectoryEntry,
  ExecfleetError,
  type FileInput,
  isExecfleetError,
  isPlainObject,
  type JobInput,
  parseOrThrow,
  pathIn,
  quote,
  type Result,
  type workspacePathSchema,
} from '@execfleet/protocol';
import { type Defer, withCleanUp } from '@execfleet/runtime';
import type { Submitting } from '../transport/transport.ts';
import { type OpenBlobs, putLocalTree, readLocal, readRef, saveLocalTree } from './blobs.ts';
import {
  listOptionsSchema,
  readAwaitedOptions,
  readOptions,
  readOptionsSchema,
  transferOptionsSchema,
  writeOptionsSchema,
} from './call-options.ts';
import type { Files, JobHandle, SubmitOptions, TransferOptions } from './client.ts';
import { gatherFiles, saveFiles, type Transfer } from './local-files.ts';

type OperationJob = Pick<JobInput, 'operation' | 'files' | 'directories' | 'collectTo' | 'limits'>;

/** Runs an operation. It throws for whatever stopped that. */
export type Operate = (
  job: OperationJob | (() => Promise<OperationJob>),
  options: SubmitOptions | undefined,
) => Promise<Result>;

/** A whole workspace can take longer to move than a command takes by default. */
export const LONG = { limits: { timeoutMs: 'max' } } as const;

export function operateBy(
  submit: (make: () => Promise<OperationJob>, options: Partial<Submitting>) => Promise<JobHandle>,
): Operate {
  return async (job, options) => {
    const make = async (): Promise<OperationJob> => (typeof job === 'function' ? job() : job);
    const result = await (await submit(make, readAwaitedOptions(options))).result();
    if (result.ok) return result;
    if (result.outcome === 'cancelled') options?.signal?.throwIfAborted();
    throw errorOf(result);
  };
}

/** For a job that should have succeeded. */
export function errorOf({ id, outcome, error }: Result): ExecfleetError {
  const { code, message, ...details } = error ?? { code: 'unavailable', message: `job ${id} ended as ${outcome}` };
  return new ExecfleetError(code, message, details);
}

export function filesOn(operate: Operate, openBlobs: OpenBlobs, pathSchema: typeof workspacePathSchema): Files {
  const plain = (path: unknown): string => parseOrThrow(pathSchema, path, 'the path');

  /** Undefined unless this client and every worker share a blob store. */
  async function sharedBlobs(options: SubmitOptions) {
    const blobs = await openBlobs(options);
    return (await blobs.usage()).available ? blobs : undefined;
  }

  async function prepareUpload(
    directory: string,
    path: string,
    { onProgress, ...call }: TransferOptions,
    defer: Defer,
  ): Promise<[OperationJob, Transfer]> {
    const operation = { kind: 'write' } as const;
    const blobs = statSync(directory, { throwIfNoEntry: false })?.isDirectory() && (await sharedBlobs(call));
    if (!blobs) {
      const { contents: files, directories, ...transfer } = await gatherFiles(directory, path);
      return [{ operation, files, directories }, transfer];
    }
    const { tree, files, bytes, skipped } = await putLocalTree(blobs, directory, { ...call, onProgress }, defer);
    return [
      { operation, files: { [path]: { tree } }, ...LONG },
      { files, bytes, skipped, masked: [] },
    ];
  }

  /** For more entries than a result can hold. */
  async function listThroughBlobs(
    job: OperationJob,
    options: SubmitOptions,
    tooLarge: unknown,
  ): Promise<DirectoryEntry[]> {
    const blobs = await sharedBlobs(options);
    if (!blobs) throw tooLarge;
    const entries: DirectoryEntry[] = [];
    for (const page of (await operate({ ...job, collectTo: 'blobs', ...LONG }, options)).entryBlobs ?? [])
      entries.push(...JSON.parse(String(await readWhole(blobs, page))));
    return entries.sort((one, other) => (one.path < other.path ? -1 : 1));
  }

  return {
    async read(path, options) {
      const { allowMasked, ...rest } = readOptions(readOptionsSchema, options);
      const [file] = Object.values((await operate({ operation: { kind: 'read', path: plain(path) } }, rest)).files);
      if (!file?.masked || allowMasked) return Buffer.from(file?.base64 ?? '', 'base64');
      const message = `${quote(path)} holds a secret; to read it with that masked, use allowMasked or --allow-masked`;
      throw new ExecfleetError('unreadable', message, { path });
    },
    async write(path, content, options) {
      const { executable, ...rest } = readOptions(writeOptionsSchema, options);
      const form =
        typeof content === 'string' ? { text: content } : isPlainObject(content) ? content : { data: content };
      await operate(
        {
          operation: { kind: 'write' },
          files: { [plain(path)]: { ...form, ...(executable !== undefined && { executable }) } as FileInput },
        },
        rest,
      );
    },
    async list(path = '.', options = {}) {
      const { recursive, ...rest } = readOptions(listOptionsSchema, options);
      const job: OperationJob = { operation: { kind: 'list', path: plain(path), recursive } };
      return operate(job, rest).then(
        ({ entries = [] }) => entries,
        (error: unknown) =>
          isExecfleetError(error, 'too_large') ? listThroughBlobs(job, rest, error) : Promise.reject(error),
      );
    },
    async upload(localDirectory, path = '.', options = {}) {
      const { onProgress, ...call } = readOptions(transferOptionsSchema, options);
      return withCleanUp(async (defer) => {
        const preparing = prepareUpload(readLocal(localDirectory), plain(path), { ...call, onProgress }, defer);
        preparing.catch(() => {});
        await operate(async () => (await preparing)[0], call);
        return (await preparing)[1];
      });
    },
    async download(path, localDirectory, options) {
      const { onProgress, ...call } = readOptions(transferOptionsSchema, options);
      const [under, directory] = [plain(path), readLocal(localDirectory)];
      const [job, sharing] = [{ operation: { kind: 'download', path: under } } as const, sharedBlobs(call)];
      sharing.catch(() => {});
      const result = await operate(async () => ((await sharing) ? { ...job, collectTo: 'blobs', ...LONG } : job), call);
      const blobs = await sharing;
      if (!blobs) return saveFiles(result, directory, under);
      const saved = await saveLocalTree(blobs, readRef(result.stored), directory, onProgress);
      const masked = saved.masked.map((inner) => pathIn(under, inner));
      return { ...saved, masked, skipped: result.skippedFiles ?? {} };
    },
  };
}
