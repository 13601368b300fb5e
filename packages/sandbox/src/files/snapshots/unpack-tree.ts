import { forEachAtOnce, type TreeEntry, type UnpackPlan } from '@execfleet/blobs';
import { ExecfleetError } from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import { execa } from 'execa';
import { ID_RANGE } from '../../steps/process.ts';
import { hasErrno } from '../file-transfer.ts';
import { type OwnDirectory, withAllFiles } from './all-files.ts';

/** The files of these blobs are made while the next ones are fetched. */
const BLOBS_AT_ONCE = 64;

export interface UnpackRules {
  /** Resolves to the path of a file with the blob's verified bytes, which lasts until the tree is unpacked. */
  fetch(blob: UnpackPlan['blobs'][number]): Promise<string>;
  /** If not, a client has made the tree, which is then only files, whatever it says of owners, set-id bits and overlays. */
  isSnapshot: boolean;
}

/** Fills an empty directory, which no job can reach yet. */
export async function unpackTree(place: OwnDirectory, plan: UnpackPlan, rules: UnpackRules): Promise<void> {
  await makeEntries(place, plan, rules);
  const entries = rules.isSnapshot ? plan.rest : plan.rest.flatMap(asPlain);
  if (entries.length > 0) await restoreAttributes(place, entries);
}

async function makeEntries(
  { sandbox, directory, signal }: OwnDirectory,
  { records, blobs }: UnpackPlan,
  { fetch }: UnpackRules,
): Promise<void> {
  const owner = process.geteuid?.() === 0 ? [String(sandbox.isolation.uid)] : [];
  const args = ['--unpack', records, ...owner];
  const options = { cwd: directory, env: {}, extendEnv: false, cancelSignal: signal, reject: false };
  const unpacking = execa(sandbox.launcher, args, options);
  const pace = pacer();
  try {
    for (let at = 0; at < blobs.length && unpacking.stdin.writable; at += BLOBS_AT_ONCE) {
      const paths: string[] = [];
      await forEachAtOnce(blobs.slice(at, at + BLOBS_AT_ONCE).entries(), async ([index, blob]) => {
        paths[index] = await fetch(blob);
      });
      unpacking.stdin.write(`${paths.join('\0')}\0`);
      if (pace.isDue()) await pace.pause();
    }
  } catch (error) {
    unpacking.kill();
    // The directory cannot be removed while it is being filled.
    await unpacking;
    throw error;
  }
  unpacking.stdin.end();
  const { failed, stderr, code, signal: killedBy } = await unpacking;
  signal.throwIfAborted();
  if (failed)
    throw new ExecfleetError('unavailable', `the worker could not copy the snapshot: ${stderr || (code ?? killedBy)}`);
}

function asPlain(entry: TreeEntry): TreeEntry[] {
  const plain = { ...entry, mode: entry.mode & 0o777, owner: undefined, opaque: undefined };
  return entry.type === 'whiteout' ? [] : [plain];
}

/** Gives the entries of a plain copy what that could not have. They must be in their tree's order. */
function restoreAttributes(place: OwnDirectory, entries: TreeEntry[]): Promise<void> {
  return withAllFiles(place, async (transfer) => {
    for (const entry of entries.toReversed()) {
      const { path, type, owner, mode } = entry;
      if (type === 'whiteout') await transfer.makeWhiteout(path);
      if (type === 'directory' && entry.opaque) await transfer.setAttribute(path, 'opaque');
      // Before the mode, since a change of owner clears the set-id bits.
      if (owner) await transfer.setAttribute(path, 'owner', owner.map(idInSandbox).join(' ')).catch(explainOwners);
      if (type === 'file' || type === 'directory') await transfer.setAttribute(path, 'mode', mode);
    }
  });
}

/** The copy is the job's own already, and -1 leaves it so. */
function idInSandbox(id: number): number {
  return id === 0 ? -1 : ID_RANGE.first + id - 1;
}

function explainOwners(error: unknown): never {
  if (!hasErrno(error, 'EINVAL', 'EPERM')) throw error;
  const message =
    "the snapshot has files of several users, and this worker's jobs have only one; `execfleet doctor` says why";
  throw new ExecfleetError('sandbox_unavailable', message);
}
