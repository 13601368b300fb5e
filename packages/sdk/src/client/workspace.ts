import { statSync } from 'node:fs';
import { readWhole } from '@execfleet/blobs';
import {
  type DirectoryEntry,
  ExecfleetError,
  type FileInput,
  isExecfleetError,
  isPlainObject,
  type JobInput,
  nameSchema,
  parseOrThrow,
  quote,
  type Result,
  workspacePathSchema,
} from '@execfleet/protocol';
import { type Defer, withCleanUp } from '@execfleet/runtime';
import { type OpenBlobs, putLocalTree, readLocal, readRef, saveLocalTree } from './blobs.ts';
import {
  listOptionsSchema,
  readOptions,
  readOptionsSchema,
  runOptionsSchema,
  transferOptionsSchema,
  writeOptionsSchema,
} from './call-options.ts';
import type { Client, JobHandle, SubmitOptions, TransferOptions, Workspace } from './client.ts';
import { gatherFiles, saveFiles, type Transfer } from './local-files.ts';

/** Submits the job that `make` gives, after those that were asked for earlier in the same workspace. */
export type SubmitInTurn = (name: string, make: () => Promise<unknown>, options: SubmitOptions) => Promise<JobHandle>;

type OperationJob = Pick<JobInput, 'operation' | 'files' | 'directories' | 'collectTo' | 'limits'>;

/** A whole workspace can take longer to move than a command takes by default. */
const LONG = { limits: { timeoutMs: 'max' } } as const;

export function workspaceOn(
  client: Pick<Client, 'run' | 'submit'>,
  submitInTurn: SubmitInTurn,
  openBlobs: OpenBlobs,
  given: string,
): Workspace {
  const name = parseOrThrow(nameSchema, given, "the workspace's name");
  const plain = (path: unknown): string => parseOrThrow(workspacePathSchema, path, 'the path');
  const inHere = (job: JobInput): JobInput => (isPlainObject(job) ? { ...job, workspace: name } : job);

  async function operate(
    job: OperationJob | (() => Promise<OperationJob>),
    options: SubmitOptions | undefined,
  ): Promise<Result> {
    const make = async (): Promise<JobInput> => inHere(typeof job === 'function' ? await job() : job);
    const result = await (await submitInTurn(name, make, readOptions(runOptionsSchema, options))).result();
    if (result.ok) return result;
    if (result.outcome === 'cancelled') options?.signal?.throwIfAborted();
    const { code, message, ...details } = result.error ?? {
      code: 'unavailable',
      message: `job ${result.id} ended as ${result.outcome}`,
    };
    throw new ExecfleetError(code, message, details);
  }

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
    name,
    run: (job, options) => client.run(inHere(job), options),
    submit: (job, options) => client.submit(inHere(job), options),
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
      const masked = saved.masked.map((inner) => (under === '.' ? inner : `${under}/${inner}`));
      return { ...saved, masked, skipped: result.skippedFiles ?? {} };
    },
    snapshot: async (options) => readRef((await operate({ operation: { kind: 'snapshot' }, ...LONG }, options)).stored),
    async restore(snapshot, options) {
      await operate({ operation: { kind: 'restore', snapshot: readRef(snapshot) }, ...LONG }, options);
    },
    delete: async (options) => void (await operate({ operation: { kind: 'delete' } }, options)),
  };
}
