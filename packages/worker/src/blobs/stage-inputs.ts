// Gets a job's inputs into the worker's cache, and decides how each reaches the sandbox: as a layer under /workspace,
// which costs the job nothing, or as a copy.
import { diskBytesOf } from '@execfleet/blobs';
import {
  type BlobFile,
  type Content,
  contains,
  contentsOf,
  digestIn,
  ExecfleetError,
  formatBytes,
  inputBytesOf,
  KIB,
  MAX_TREES,
  MIB,
  refOf,
  type SandboxPlan,
  TRANSFER_BOUNDS,
  WORKSPACE,
} from '@execfleet/protocol';
import { isOffloaded } from '@execfleet/store';
import type { AllowedJob, WorkerContext } from '../context.ts';
import { CopiedInputs } from './copied-inputs.ts';
import type { LocatedInputs } from './locate-inputs.ts';
import { holdInCache, requireBlobs } from './worker-blobs.ts';

/** A smaller blob is quicker to copy than to mount. */
export const LARGE_BLOB_BYTES = 8 * MIB;
/** About what the worker holds for each entry of a tree that it copies. */
export const COPIED_ENTRY_BYTES = KIB;

export interface StagedInputs {
  /** To take the place of the authorised plan's. */
  plan: Partial<SandboxPlan>;
  /** The bytes of the plan's stdin and files. */
  chunks: AsyncIterator<Buffer>;
}

/** A job, or one command of a job that has steps. */
type InputRequest = Pick<AllowedJob, 'job' | 'claims' | 'located' | 'sandbox' | 'defer'> & { plan: SandboxPlan };

/** The inputs that were given inline. `chunks` has the bytes of all but those that went through the blob store. */
export interface InlineInputs {
  chunks: AsyncIterator<Buffer>;
  isInStore(content: Content): boolean;
}

export function inlineInputsOf({ store }: WorkerContext, { record }: AllowedJob): InlineInputs {
  return { chunks: store.inputs(record.id), isInStore: (content) => record.offloaded === true && isOffloaded(content) };
}

/** The memory that a job's inputs take outside its cgroup. */
export function inputMemoryOf(allowed: AllowedJob): number {
  const { job, located, plan } = allowed;
  if (plan.kind === 'http') return 0;
  // The worker holds all the inline inputs of a job's steps.
  const inline = inputBytesOf(job);
  // A process of the session's own writes these, so they count against the session.
  if (job.session !== undefined)
    return located?.trees.reduce((sum, { tree }) => sum + tree.entries * COPIED_ENTRY_BYTES, 0) ?? 0;
  if (!located) return inline;
  const stdinBytes = located.sizes.get(job.references?.stdin?.blob ?? '') ?? 0;
  const given = inline + (isStdinMounted(allowed, stdinBytes) ? 0 : stdinBytes);
  if (!job.steps && canHaveLayers({ ...allowed, plan })) return given;
  const inScratch =
    job.workspace === undefined && !job.steps ? Math.min(copiedBytesOf(located), plan.limits.scratchBytes) : 0;
  return located.trees.reduce((sum, { tree }) => sum + tree.entries * COPIED_ENTRY_BYTES, given + inScratch);
}

/** Everything is fetched before anything is written, so that a fault of the store leaves a workspace as it was. */
export async function stageInputs(
  worker: WorkerContext,
  allowed: InputRequest,
  signal: AbortSignal,
  { chunks: inRedis, isInStore }: InlineInputs,
): Promise<StagedInputs> {
  const { job, claims, located, plan } = allowed;
  if (!located && !contentsOf({ stdin: job.stdin, files: job.files }).some(isInStore))
    return { plan: {}, chunks: inRedis };
  const { cache, of } = requireBlobs(worker);
  const [blobs, hold] = [of(claims.sub), holdInCache(allowed.defer, signal)];
  const { sizes = new Map<string, number>(), trees = [] } = located ?? {};
  const contentOf = (ref: string) => ({ ref, bytes: sizes.get(ref) ?? 0, sha256: digestIn(ref) });
  const withSource = <Inline extends Content>(content: Inline): Inline & { ref?: string } =>
    isInStore(content) ? { ...content, ref: refOf(content.sha256) } : content;

  const stdin = job.references?.stdin && contentOf(job.references.stdin.blob);
  const blobFiles = Object.entries(job.references?.files ?? {})
    .flatMap(([path, file]) => ('blob' in file ? [{ path, file, ...contentOf(file.blob) }] : []))
    .sort((one, other) => other.bytes - one.bytes);
  let blobBytes = blobFiles.reduce((sum, { bytes }) => sum + bytes, 0);
  cache.checkFits(trees.reduce((sum, { tree }) => sum + diskBytesOf(tree), blobBytes + (stdin?.bytes ?? 0)));

  const [copied, layers, hasLayers] = [new CopiedInputs(blobs, plan), [] as string[], canHaveLayers(allowed)];
  for (const { path, tree } of hasLayers ? [] : trees.toReversed()) await copied.addTree(path, tree, signal);
  for (const { path, file, ...content } of blobFiles) {
    const isLarge = content.bytes >= LARGE_BLOB_BYTES || blobBytes > plan.limits.scratchBytes / 4;
    if (hasLayers && isLarge && layers.length < MAX_TREES) {
      layers.push(await hold(() => blobs.fileLayer(file, path)));
      blobBytes -= content.bytes;
    } else copied.addFile(path, { ...optionsOf(file), ...content });
  }
  if (hasLayers && blobBytes > plan.limits.scratchBytes) throw tooManyLargeBlobs(blobBytes, plan.limits.scratchBytes);
  for (const { path, tree } of hasLayers ? trees : []) layers.push(await hold(() => blobs.treeLayer(tree, path)));
  for (const [path, file] of Object.entries(job.files ?? {})) copied.addFile(path, withSource(file));

  const stdinFile = stdin && isStdinMounted(allowed, stdin.bytes) ? await hold(() => blobs.file(stdin.ref)) : undefined;
  if (!stdinFile) copied.stdin = stdin ?? (job.stdin && withSource(job.stdin));
  if ((copied.stdin?.bytes ?? 0) > TRANSFER_BOUNDS.bytes) {
    const message = `${job.session === undefined ? 'the docker back end' : 'a job in a session'} takes a stdin of at most ${formatBytes(TRANSFER_BOUNDS.bytes)}; give it as a file`;
    throw new ExecfleetError('too_large', message, { field: 'stdin', tooLarge: true });
  }
  const { plan: files, chunks } = await copied.fetch(hold, inRedis);
  return { plan: { ...files, stdinFile, layers: layers.length > 0 ? layers : undefined }, chunks };
}

function tooManyLargeBlobs(copiedBytes: number, scratchBytes: number): ExecfleetError {
  const message = `only ${MAX_TREES} blobs can be mounted, the others have ${formatBytes(copiedBytes)}, and limits.scratchBytes is ${formatBytes(scratchBytes)}; give them as one tree`;
  return new ExecfleetError('too_large', message, { field: 'files', tooLarge: true });
}

function copiedBytesOf({ sizes, trees }: LocatedInputs): number {
  return [...sizes.values(), ...trees.map(({ tree }) => diskBytesOf(tree))].reduce((sum, bytes) => sum + bytes, 0);
}

function optionsOf({ blob: _, ...options }: BlobFile): Omit<BlobFile, 'blob'> {
  return options;
}

/** An overlay can take the place of /workspace only if that is one empty scratch directory. */
function canHaveLayers({ job, plan, sandbox }: InputRequest): boolean {
  if (job.session !== undefined || sandbox.isolation.backend !== 'native') return false;
  const [first, ...others] = plan.mounts.filter(({ path }) => contains(WORKSPACE, path));
  return first?.path === WORKSPACE && first.kind === 'scratch' && first.writable && others.length === 0;
}

function isStdinMounted({ job, sandbox }: Pick<AllowedJob, 'job' | 'sandbox'>, bytes: number): boolean {
  return bytes >= LARGE_BLOB_BYTES && job.session === undefined && sandbox.isolation.backend === 'native';
}
