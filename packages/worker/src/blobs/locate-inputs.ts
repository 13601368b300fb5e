// Finds the blobs and trees that a job names, before it starts.
import { posix } from 'node:path';
import { type BlobReader, listingsOf, openTree, type Tree, type TreeEntry } from '@execfleet/blobs';
import { referenceAt } from '@execfleet/policy';
import {
  digestIn,
  type Job,
  type JobPlan,
  noSuchBlob,
  type References,
  referencesOf,
  WORKSPACE,
} from '@execfleet/protocol';
import type { Store } from '@execfleet/store';
import { requireBlobs, type WorkerBlobs } from './worker-blobs.ts';

const MAX_KNOWN_PROGRAMS = 1000;

export interface LocatedInputs {
  /** Of each blob. */
  sizes: Map<string, number>;
  /** By their references, with those of the job's steps. */
  openTrees: Map<string, Tree>;
  /** The job's own, with where each goes, the innermost first. */
  trees: { path: string; tree: Tree }[];
  /** Undefined unless the program is one of these inputs. Null if a tree has a link or nothing in its place. */
  programSha256?: string | null;
}

/** A tree never changes, and a grader runs the same program from it many times. */
const knownPrograms = new Map<string, string | null>();

export async function locateInputs(
  worker: { store: Store; blobs: WorkerBlobs | undefined },
  subject: string,
  job: Job,
  plan: JobPlan,
): Promise<LocatedInputs> {
  const blobs = requireBlobs(worker).of(subject);
  const references = referencesOf(job);
  const found = await worker.store.findBlobs(
    subject,
    references.map(({ ref }) => ref),
  );
  const located: LocatedInputs = { sizes: new Map(), openTrees: new Map(), trees: [] };
  for (const [at, reference] of references.entries()) {
    const blob = found[at];
    if (!blob || (reference.isTree && !blob.isTree)) throw noSuchBlob(reference);
    located.sizes.set(reference.ref, blob.bytes);
  }
  for (const { ref, isTree } of references) if (isTree) located.openTrees.set(ref, await openTree(blobs, ref));
  located.trees = treesIn(job.references ?? {}, located.openTrees);

  const files = job.references?.files ?? {};
  const program = 'program' in plan ? plan.program.realPath : '';
  const place = referenceAt(program, job);
  const file = place === undefined ? undefined : files[place];
  const tree = located.trees.find(({ path }) => path === place)?.tree;
  if (file && 'blob' in file) located.programSha256 = digestIn(file.blob);
  if (tree)
    located.programSha256 = await digestInTree(
      blobs,
      tree,
      posix.relative(posix.resolve(WORKSPACE, place ?? '.'), program),
    );
  return located;
}

export function treesIn({ files = {} }: References, open: ReadonlyMap<string, Tree>): LocatedInputs['trees'] {
  const depthOf = (path: string): number => (path === '.' ? 0 : path.length);
  return Object.entries(files)
    .flatMap(([path, file]) => {
      const tree = 'tree' in file ? open.get(file.tree) : undefined;
      return tree ? [{ path, tree }] : [];
    })
    .sort((one, other) => depthOf(other.path) - depthOf(one.path));
}

async function digestInTree(blobs: BlobReader, tree: Tree, path: string): Promise<string | null> {
  const key = `${tree.ref} ${path}`;
  const known = knownPrograms.get(key);
  if (known !== undefined) return known;
  const entry = await findEntry(blobs, tree, path);
  const digest = entry?.type === 'file' ? entry.sha256 : null;
  if (knownPrograms.size >= MAX_KNOWN_PROGRAMS) knownPrograms.clear();
  knownPrograms.set(key, digest);
  return digest;
}

async function findEntry(blobs: BlobReader, tree: Tree, path: string): Promise<TreeEntry | undefined> {
  for await (const { entries } of listingsOf(blobs, tree)) {
    const entry = entries.find((each) => each.path === path);
    if (entry) return entry;
  }
  return undefined;
}
