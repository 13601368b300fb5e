// A segment file is a series of gzip members, called blocks. Any gzip tool can read it whole, and this index lets the
// archive read a single block.
import { basename } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { type Entry, isExecfleetError, messageOf } from '@execfleet/protocol';
import { seqOf } from '../event-line.ts';
import { type ArchiveFiles, damaged, readAt } from './files.ts';

const FIELDS = ['lastSeq', 'segment', 'offset', 'length', 'eventBytes', 'latestMs'] as const;
const FIELD_BYTES = 8;

export const BLOCK_RECORD_BYTES = FIELDS.length * FIELD_BYTES;

/** `eventBytes` and `latestMs` are cumulative over the whole log, so they never decrease and allow a binary search. */
export type Block = Record<(typeof FIELDS)[number], number>;

export const EMPTY_BLOCK: Block = { lastSeq: 0, segment: 1, offset: 0, length: 0, eventBytes: 0, latestMs: 0 };

export function encodeBlock(block: Block): Buffer {
  const record = Buffer.alloc(BLOCK_RECORD_BYTES);
  for (const [at, field] of FIELDS.entries()) record.writeBigUInt64BE(BigInt(block[field]), at * FIELD_BYTES);
  return record;
}

export function blockAt(files: ArchiveFiles, index: number): Block {
  if (index < 0) return EMPTY_BLOCK;
  const record = readAt(files.blocks, index * BLOCK_RECORD_BYTES, BLOCK_RECORD_BYTES);
  return Object.fromEntries(
    FIELDS.map((field, at) => [field, Number(record.readBigUInt64BE(at * FIELD_BYTES))]),
  ) as Block;
}

/** The index of the first block whose `field` has reached `value`, or `count` if none has. */
export function findBlock(files: ArchiveFiles, count: number, field: keyof Block, value: number): number {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (blockAt(files, middle)[field] >= value) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function readBlock(files: ArchiveFiles, index: number): Entry[] {
  const [{ lastSeq: before }, { lastSeq, segment, offset, length }] = [
    blockAt(files, index - 1),
    blockAt(files, index),
  ];
  try {
    const lines = gunzipSync(readAt(files.segment(segment), offset, length))
      .toString()
      .split('\n')
      .slice(0, -1);
    const isAsIndexed = lines.length === lastSeq - before && lines.every((line, at) => seqOf(line) === before + 1 + at);
    if (!isAsIndexed) throw new Error('they are not where the index says');
    return lines.map((json, at) => ({ seq: before + 1 + at, json }));
  } catch (error) {
    if (isExecfleetError(error)) throw error;
    throw damaged(
      `cannot read events ${before + 1} to ${lastSeq} from ${basename(files.segment(segment))}: ${messageOf(error)}`,
    );
  }
}
