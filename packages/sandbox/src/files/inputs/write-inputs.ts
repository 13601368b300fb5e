import { createHash } from 'node:crypto';
import { modeWith } from '@execfleet/blobs';
import {
  appendAtOf,
  type CommandPlan,
  type Content,
  ExecfleetError,
  hasWorkspace,
  inTransferOrder,
  type OperationPlan,
  type PlannedEntry,
  parseFileTime,
  quote,
  toTimespec,
} from '@execfleet/protocol';
import { chunkReader } from '@execfleet/runtime';
import { directoriesFor } from '../directories.ts';
import { type FileTransfer, hasErrno } from '../file-transfer.ts';
import { followLinks } from '../follow-links.ts';
import { type IncomingFile, inspectTargets } from './overwrite.ts';
import { newestOtherFileTime, timesFor } from './times.ts';

/** What the launcher gives a new file. */
const USUAL_MODES = [0o644, 0o755];

/** Calls `write` once no other job is writing the file. */
export type WriteInTurn = (transfer: FileTransfer, file: IncomingFile, write: () => Promise<void>) => Promise<void>;

/** Writes a job's stdin and files into the sandbox. `chunks` has their bytes concatenated. */
export async function writeInputs(
  transfer: FileTransfer,
  plan: CommandPlan | OperationPlan,
  chunks: AsyncIterator<Buffer> | undefined,
  inTurn: WriteInTurn = (_transfer, _file, write) => write(),
): Promise<void> {
  const { stdin, files, directories, treeEntries = [], layers, mounts } = plan;
  const sent = inTransferOrder(files).map(([path, file]): IncomingFile => ({ path, ...file }));
  const incoming = hasWorkspace(mounts) || transfer.reachesAnywhere ? await findTargets(transfer, sent, plan) : sent;
  const times = await timesFor(incoming, () => newestOtherFileTime(transfer, incoming));

  const read = chunkReader(chunks);
  /** Without `create`, the bytes are only checked. */
  async function fill(name: string, { bytes, sha256 }: Content, create?: (first?: Buffer) => Promise<unknown>) {
    const hash = createHash('sha256');
    let isFirst = true;
    for await (const piece of read(bytes)) {
      hash.update(piece);
      if (create) await (isFirst ? create(piece) : transfer.write(piece));
      isFirst = false;
    }
    if (bytes === 0) await create?.();
    // Without this check, the digests in the provenance might not be those of what the job was given.
    if (hash.digest('hex') === sha256) return;
    throw new ExecfleetError('invalid_args', `the stored bytes of ${name} are missing, or not those of its digest`);
  }

  if (stdin) await fill('stdin', stdin, (first) => transfer.createStdin(first));
  const inTrees = new Map(treeEntries.map((entry) => [entry.path, entry]));
  const targets = Object.fromEntries(incoming.map((file) => [file.path, file]));
  for (const path of directoriesFor({ files: targets, directories })) {
    const entry = inTrees.get(path);
    await replacingLink(transfer, path, entry !== undefined, () => transfer.makeDirectory(path));
    // An earlier copy of the tree has left it read-only.
    if (entry && (entry.mode & 0o700) !== 0o700) await unlessOthers(transfer.setAttribute(path, 'mode', 0o700));
  }
  for (const incomingFile of incoming) {
    const { path, mode, old } = incomingFile;
    // Most of a tree that is sent again is as it was, and writing over a file is slow.
    if (
      mode !== undefined &&
      old?.isSame &&
      old.executable === incomingFile.executable &&
      times.get(path) === old.modifiedNs
    ) {
      await fill(quote(path), incomingFile);
      continue;
    }
    // Each of a tree's files is its own, so writing one must not change the other names of what it replaces.
    const linkedMode = mode !== undefined && old?.inode ? old.mode : undefined;
    if (linkedMode !== undefined) await transfer.unlink(path);
    const options = {
      ...incomingFile,
      appendAt: appendAtOf(plan),
      modifiedNs: times.get(path),
      ...(layers && { force: true }),
    };
    const create = (first?: Buffer) =>
      replacingLink(transfer, path, Boolean(layers) || mode !== undefined, () =>
        transfer.createFile(path, options, first),
      );
    await inTurn(transfer, incomingFile, () => fill(quote(path), incomingFile, create));
    const wanted = old ? linkedMode && modeWith(linkedMode & 0o777, incomingFile.executable === true) : mode;
    if (wanted !== undefined && !USUAL_MODES.includes(wanted)) await transfer.setAttribute(path, 'mode', wanted);
  }
  await finishEntries(transfer, treeEntries);
}

/** A `write` follows links that stay in the workspace. Uploads and commands' files follow none. */
async function findTargets(
  transfer: FileTransfer,
  sent: IncomingFile[],
  plan: CommandPlan | OperationPlan,
): Promise<IncomingFile[]> {
  try {
    return await inspectTargets(transfer, sent, plan);
  } catch (error) {
    if (!hasErrno(error, 'ELOOP') || plan.kind !== 'operation' || plan.directories) throw error;
  }
  const followed: IncomingFile[] = [];
  for (const file of sent) followed.push({ ...file, path: await followLinks(transfer, file.path, 'write') });
  return inspectTargets(transfer, followed, plan);
}

async function replacingLink(
  transfer: FileTransfer,
  path: string,
  mayReplace: boolean,
  make: () => Promise<unknown>,
): Promise<void> {
  await make().catch((error: unknown) =>
    mayReplace && hasErrno(error, 'ELOOP') ? transfer.unlink(path).then(make) : Promise.reject(error),
  );
}

/** The innermost come first, since making an entry changes its directory's time, and may need its permissions. */
async function finishEntries(transfer: FileTransfer, entries: PlannedEntry[]): Promise<void> {
  for (const { path, mode, modifiedAt, target } of entries.toSorted((one, other) => (one.path < other.path ? 1 : -1))) {
    if (target !== undefined) await transfer.makeLink(path, target);
    await unlessOthers(transfer.setAttribute(path, 'time', toTimespec(parseFileTime(modifiedAt) ?? 0n).join(' ')));
    if (target === undefined) await unlessOthers(transfer.setAttribute(path, 'mode', mode));
  }
}

/** A directory that belongs to another of a root job's users keeps its mode and time. */
function unlessOthers(change: Promise<unknown>): Promise<unknown> {
  return change.catch((error: unknown) => hasErrno(error, 'EPERM') || Promise.reject(error));
}
