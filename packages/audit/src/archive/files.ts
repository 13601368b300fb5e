import { closeSync, openSync, readSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ExecfleetError, errnoOf } from '@execfleet/protocol';

const SEGMENT_NAME = /^\d{16}\.jsonl\.gz$/;

export function archiveFiles(directory: string) {
  const segments = join(directory, 'segments');
  return {
    state: join(directory, 'state.json'),
    checkpoints: join(directory, 'checkpoints'),
    cosigned: join(directory, 'cosigned'),
    tree: join(directory, 'tree'),
    blocks: join(directory, 'blocks'),
    jobs: join(directory, 'jobs'),
    segments,
    segment: (firstSeq: number): string => join(segments, `${String(firstSeq).padStart(16, '0')}.jsonl.gz`),
  };
}

export type ArchiveFiles = ReturnType<typeof archiveFiles>;

/** The first seq of each segment file among `names`, in order. */
export function segmentStarts(names: string[]): number[] {
  return names
    .filter((name) => SEGMENT_NAME.test(name))
    .sort()
    .map((name) => Number.parseInt(name, 10));
}

export function readAt(file: string, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  const fd = openSealed(file);
  try {
    if (readSync(fd, bytes, 0, length, position) < length) throw damaged(`its file ${basename(file)} is too short`);
    return bytes;
  } finally {
    closeSync(fd);
  }
}

function openSealed(file: string): number {
  try {
    return openSync(file, 'r');
  } catch (error) {
    throw errnoOf(error) === 'ENOENT' ? damaged(`its file ${basename(file)} is missing`) : error;
  }
}

export function damaged(problem: string): ExecfleetError {
  return new ExecfleetError('not_verified', `the archive is damaged: ${problem}; restore it from a copy`);
}
