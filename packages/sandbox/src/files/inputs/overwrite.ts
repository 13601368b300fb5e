// Checks what a job's files would overwrite in a persistent workspace. Every file is checked before any is written.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import {
  type CommandPlan,
  type Content,
  ExecfleetError,
  type InputFile,
  isExecfleetError,
  type OperationPlan,
  quote,
} from '@execfleet/protocol';
import { type FileInfo, type FileTransfer, fileError, hasErrno } from '../file-transfer.ts';

export interface IncomingFile extends InputFile {
  path: string;
  /** Only a tree's files have one. */
  mode?: number;
  /** The file that it replaces. Their bytes are compared only if something depends on that. */
  old?: { modifiedNs: bigint; isSame?: boolean } & Partial<FileInfo>;
}

/** Throws if any of the files may not take the place of what is there. */
export async function inspectTargets(
  transfer: FileTransfer,
  sent: IncomingFile[],
  plan: CommandPlan | OperationPlan,
): Promise<IncomingFile[]> {
  // Earlier clients send no `force` with an upload, which is the one write that has `directories`.
  const isUpload = plan.kind === 'operation' && plan.directories !== undefined;
  const incoming: IncomingFile[] = [];
  const directories = new Map([['.', true]]);
  for (const file of sent) {
    // Files in a directory that does not exist yet need no stat.
    const parent = posix.dirname(file.path);
    // A tree's files and directories take the place of links.
    const stat = (path: string): Promise<FileInfo | undefined> =>
      transfer
        .stat(path)
        .catch((error: unknown) =>
          file.mode !== undefined && hasErrno(error, 'ELOOP') ? undefined : Promise.reject(error),
        );
    const found = directories.get(parent) === false ? undefined : await stat(file.path);
    if (!found && !directories.has(parent)) directories.set(parent, (await stat(parent)) !== undefined);
    const incomingFile = isUpload ? { ...file, force: true as const } : file;
    incoming.push(found ? await replacing(transfer, incomingFile, found, plan.kind !== 'operation') : incomingFile);
  }
  return incoming;
}

async function replacing(
  transfer: FileTransfer,
  file: IncomingFile,
  found: FileInfo,
  isForCommand: boolean,
): Promise<IncomingFile> {
  const { path, masked, modifiedAt } = file;
  if (found.type !== 'file') throw fileError('write', path, found.type === 'directory' ? 'EISDIR' : 'ENXIO');
  const isProtected = found.isReadOnly && !file.force;
  const isSame =
    (isProtected || masked || modifiedAt !== undefined) &&
    found.bytes === file.bytes &&
    (await hasDigest(transfer, path, file));
  if (masked && !isSame) throw unwritable(path, 'the new content has a secret masked, and would replace the real file');
  // An identical read-only file is accepted for a command, so that a git repository can be sent twice.
  if (isProtected && !(isSame && isForCommand)) throw unwritable(path, 'it is read-only', { errno: 'EACCES' });
  return {
    ...file,
    ...(isProtected && { force: true }),
    old: { ...found, isSame },
  };
}

async function hasDigest(transfer: FileTransfer, path: string, { sha256 }: Content): Promise<boolean> {
  const hash = createHash('sha256');
  try {
    await transfer.open(path);
    for (let piece = await transfer.read(); piece.length > 0; piece = await transfer.read()) hash.update(piece);
  } catch (error) {
    if (!isExecfleetError(error, 'unreadable')) throw error;
    return false;
  }
  return hash.digest('hex') === sha256;
}

function unwritable(path: string, problem: string, details = {}): ExecfleetError {
  return new ExecfleetError('unwritable', `cannot write ${quote(path)}: ${problem}`, { path, ...details });
}
