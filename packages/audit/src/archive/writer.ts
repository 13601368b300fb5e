import type { KeyObject } from 'node:crypto';
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { type AuditEvent, ExecfleetError, isExecfleetError, KIB, MIB, quote } from '@execfleet/protocol';
import { syncDirectory } from '@execfleet/runtime';
import { openCheckpoint, originFor, signCheckpoint } from '../checkpoint.ts';
import { fromBase64 } from '../keys.ts';
import type { LogStart } from '../log-start.ts';
import { Frontier, leafHash } from '../merkle.ts';
import { BLOCK_RECORD_BYTES, type Block, blockAt, EMPTY_BLOCK, encodeBlock, findBlock } from './blocks.ts';
import { type ArchiveFiles, archiveFiles, damaged, segmentStarts } from './files.ts';
import { TAG_BYTES, tagOf } from './job-index.ts';
import { type ArchiveState, readState, writeState } from './state.ts';
import { readFrontier, readLeaves, readSubtrees, treeBytesFor, writeEdge } from './tree-file.ts';

const BLOCK_BYTES = 256 * KIB;
const SEGMENT_BYTES = 64 * MIB;
const MAX_AHEAD_MS = 24 * 3_600_000;
const NEWLINE = 0x0a;

const compress = promisify(gzip);

/** An event's JSON, with only the parsed fields that the archive needs, because a backlog of them is held in memory. */
export interface ArchiveEntry extends Pick<AuditEvent, 'seq' | 'jobId' | 'time'> {
  json: string;
}

export interface WriterOptions {
  namespace: string;
  key: KeyObject;
  /** The public keys that signed this archive before `key`. */
  formerKeys?: readonly KeyObject[];
  /** A new segment is begun at this size, or when its events span this time. */
  segmentBytes?: number;
  segmentMs?: number;
}

/** Events are first staged (written) and then sealed (synced and signed). The caller must hold the directory's lock. */
export class ArchiveWriter {
  /** The sealed state, as it is on disk. */
  state: ArchiveState;
  readonly origin: string;

  readonly #files: ArchiveFiles;
  readonly #options: WriterOptions;
  #tree = new Frontier();
  #last = EMPTY_BLOCK;
  #blocks = 0;
  #skipped = 0;
  #segmentBeganMs = 0;
  #writing: Promise<void> = Promise.resolve();
  readonly #buffers: [Buffer, Buffer] = [Buffer.allocUnsafe(4 * BLOCK_BYTES), Buffer.allocUnsafe(4 * BLOCK_BYTES)];
  readonly #unsynced = new Set<string>();

  constructor(directory: string, options: WriterOptions) {
    this.#files = archiveFiles(directory);
    this.#options = options;
    this.origin = originFor(options.namespace, options.key);
    this.state = readState(this.#files) ?? this.#create();
    // An archive that has sealed nothing belongs to no key yet.
    if (this.state.size === 0 && this.state.namespace === options.namespace)
      this.updateState({ checkpoint: this.#signEmptyLog() });
    this.#recover();
  }

  /** The number of events, including staged ones. */
  get size(): number {
    return this.#tree.size;
  }

  get root(): Buffer {
    return this.#tree.root();
  }

  /** The length of all sealed events together. */
  get sealedBytes(): number {
    return blockAt(this.#files, this.state.blocks - 1).eventBytes;
  }

  /** The last seq that lies before the newest `bytes` of sealed events. */
  seqBefore(bytes: number): number {
    const block = findBlock(this.#files, this.state.blocks, 'eventBytes', this.sealedBytes - bytes + 1);
    return blockAt(this.#files, block - 1).lastSeq;
  }

  /** The last event of the latest segment that has none from `time` on. */
  seqOfSegmentBefore(time: number): number {
    const block = findBlock(this.#files, this.state.blocks, 'latestMs', time);
    return block === this.state.blocks ? this.state.size : blockAt(this.#files, block).segment - 1;
  }

  startAfter(through: number): LogStart {
    const hashes = readSubtrees(this.#files.tree, { start: 0, end: through });
    return { through, subtrees: hashes.map((hash) => hash.toString('base64')) };
  }

  rootAt(size: number): Buffer {
    return readFrontier(this.#files.tree, size).root();
  }

  /** Signs a part of the log that has been sealed. */
  checkpointAt(size: number): string {
    return signCheckpoint({ origin: this.origin, size, root: this.rootAt(size) }, this.#options.key);
  }

  /** True if this is the event that has been sealed or staged under that seq. */
  has(seq: number, json: string): boolean {
    return (
      seq >= 1 &&
      seq <= this.size &&
      readLeaves(this.#files.tree, { start: seq - 1, end: seq })[0]?.equals(leafHash(json)) === true
    );
  }

  /** Stages a log's start in an empty archive, in place of the events before it, none of which was later than `ms`. */
  skipTo({ through, subtrees }: LogStart, ms: number): void {
    if (through === 0) return;
    writeEdge(this.#files.tree, through, subtrees.map(fromBase64));
    this.#unsynced.add(this.#files.tree);
    this.#append(this.#files.jobs, '');
    truncateSync(this.#files.jobs, through * TAG_BYTES);
    this.#tree = readFrontier(this.#files.tree, through);
    this.#last = { ...EMPTY_BLOCK, lastSeq: through, segment: through + 1, latestMs: notFarAhead(ms) };
    this.#append(this.#files.blocks, encodeBlock(this.#last));
    [this.#blocks, this.#skipped] = [1, through];
  }

  /** Removes the segments up to that event. It does nothing unless a sealed segment begins just after it. */
  expire(through: number): void {
    const { blocks, size } = this.state;
    if (
      through >= size ||
      blockAt(this.#files, findBlock(this.#files, blocks, 'lastSeq', through + 1)).segment <= through
    )
      return;
    this.updateState({ expired: through });
    this.#removeSegments((first) => first <= through);
  }

  /** The entries must be the next ones in the log. The last block may still be compressing when this resolves. */
  async stage(entries: ArchiveEntry[]): Promise<void> {
    let [start, length] = [0, 0];
    for (const [at, { json }] of entries.entries()) {
      length += json.length;
      if (length < BLOCK_BYTES && at < entries.length - 1) continue;
      await this.#stageBlock(entries.slice(start, at + 1));
      [start, length] = [at + 1, 0];
    }
  }

  /** Once this resolves, the staged events and their checkpoint outlast a crash. */
  async seal(broken?: ArchiveState['broken']): Promise<void> {
    await this.#writing;
    await Promise.all([...this.#unsynced].map(syncFile));
    this.#unsynced.clear();
    syncDirectory(this.#files.segments);
    const { size, root, origin, state } = this;
    const checkpoint = signCheckpoint({ origin, size, root }, this.#options.key);
    const historyBytes = state.historyBytes + Buffer.byteLength(state.checkpoint);
    this.updateState({ size, blocks: this.#blocks, skipped: this.#skipped, checkpoint, historyBytes, broken });
    this.#append(this.#files.checkpoints, checkpoint);
  }

  updateState(changes: Partial<ArchiveState>): void {
    const state = { ...this.state, ...changes };
    writeState(this.#files, state);
    this.state = state;
  }

  async dropStaged(): Promise<void> {
    await this.#writing.catch(() => {});
    this.#writing = Promise.resolve();
    this.state = readState(this.#files) ?? this.state;
    this.#recover();
  }

  async #stageBlock(entries: ArchiveEntry[]): Promise<void> {
    const text = this.#linesOf(entries);
    const compressed = compress(text, { level: 1, chunkSize: BLOCK_BYTES / 4 });
    const [nodes, tags] = [[] as Buffer[], Buffer.alloc(entries.length * TAG_BYTES)];
    let latest = '';
    for (const [at, { json, jobId, time }] of entries.entries()) {
      this.#tree.add(leafHash(json), (node) => nodes.push(node));
      tags.writeUInt32BE(tagOf(jobId), at * TAG_BYTES);
      if (time > latest) latest = time;
    }
    this.#append(this.#files.tree, Buffer.concat(nodes));
    this.#append(this.#files.jobs, tags);

    const latestMs = notFarAhead(Date.parse(latest) || 0);
    const facts = { lastSeq: this.size, eventBytes: text.length - entries.length, latestMs };
    await this.#writing;
    this.#writing = compressed.then((member) => this.#writeBlock(member, facts));
    // Avoids an unhandled rejection. The next call that awaits the write gets the error.
    this.#writing.catch(() => {});
  }

  /** Alternates between two buffers, because the previous block may still be compressing. */
  #linesOf(entries: ArchiveEntry[]): Buffer {
    const atMost = entries.reduce((sum, { json }) => sum + 3 * json.length + 1, 0);
    this.#buffers.reverse();
    const buffer = atMost <= this.#buffers[0].length ? this.#buffers[0] : Buffer.allocUnsafe(atMost);
    let length = 0;
    for (const { json } of entries) length = buffer.writeUInt8(NEWLINE, length + buffer.write(json, length));
    return buffer.subarray(0, length);
  }

  #writeBlock(
    member: Buffer,
    { lastSeq, eventBytes, latestMs }: Pick<Block, 'lastSeq' | 'eventBytes' | 'latestMs'>,
  ): void {
    const last = this.#last;
    const { segmentBytes = SEGMENT_BYTES, segmentMs = Infinity } = this.#options;
    const bytes = last.offset + last.length;
    const isFull = bytes >= segmentBytes || latestMs - this.#segmentBeganMs >= segmentMs;
    if (isFull || bytes === 0) this.#segmentBeganMs = Math.max(last.latestMs, latestMs);
    this.#last = {
      lastSeq,
      segment: isFull ? last.lastSeq + 1 : last.segment,
      offset: isFull ? 0 : last.offset + last.length,
      length: member.length,
      eventBytes: last.eventBytes + eventBytes,
      latestMs: Math.max(last.latestMs, latestMs),
    };
    this.#append(this.#files.segment(this.#last.segment), member);
    this.#append(this.#files.blocks, encodeBlock(this.#last));
    this.#blocks++;
  }

  #append(file: string, content: Buffer | string): void {
    appendFileSync(file, content);
    this.#unsynced.add(file);
  }

  #create(): ArchiveState {
    const { namespace } = this.#options;
    mkdirSync(this.#files.segments, { recursive: true });
    if (readdirSync(this.#files.segments).length > 0) throw damaged(`it has segments, but no ${this.#files.state}`);
    const checkpoint = this.#signEmptyLog();
    const state = { namespace, size: 0, blocks: 0, checkpoint, historyBytes: 0, expired: 0, skipped: 0 };
    writeState(this.#files, state);
    return state;
  }

  #signEmptyLog(): string {
    return signCheckpoint({ origin: this.origin, size: 0, root: new Frontier().root() }, this.#options.key);
  }

  /** Checks the files against the checkpoint, and only then cuts off what was never sealed. */
  #recover(): void {
    const [files, { size, blocks, checkpoint, historyBytes }] = [this.#files, this.state];
    const signed = this.#openOwnCheckpoint();
    const lengths = new Map([
      [files.tree, treeBytesFor(size)],
      [files.jobs, size * TAG_BYTES],
      [files.blocks, blocks * BLOCK_RECORD_BYTES],
      [files.checkpoints, historyBytes],
    ]);
    for (const entry of lengths) requireLength(...entry);
    this.#tree = readFrontier(files.tree, size);
    this.#last = blockAt(files, blocks - 1);
    this.#blocks = blocks;
    this.#skipped = this.state.skipped;
    if (signed.size !== size || this.#last.lastSeq !== size || !signed.root.equals(this.root)) {
      throw damaged(`its files do not match the checkpoint in ${files.state}`);
    }
    const { segment, offset, length } = this.#last;
    requireLength(files.segment(segment), offset + length);
    if (blocks > 0) this.#segmentBeganMs = blockAt(files, findBlock(files, blocks - 1, 'lastSeq', segment)).latestMs;

    for (const [file, bytes] of lengths.set(files.segment(segment), offset + length))
      if (existsSync(file)) truncateSync(file, bytes);
    this.#removeSegments((first) => first > segment || first <= this.state.expired);
    // An earlier writer may have died before it synced the state file, and Redis is about to be trimmed based on that
    // file.
    syncDirectory(dirname(files.state));
    this.#unsynced.clear();
    this.#append(files.checkpoints, checkpoint);
  }

  #removeSegments(isUnwanted: (firstSeq: number) => boolean): void {
    for (const first of segmentStarts(readdirSync(this.#files.segments)).filter(isUnwanted))
      rmSync(this.#files.segment(first));
  }

  #openOwnCheckpoint() {
    const { namespace, checkpoint } = this.state;
    const refuse = (problem: string) =>
      new ExecfleetError('invalid_args', `the archive at ${this.#files.state} ${problem}`);
    if (namespace !== this.#options.namespace)
      throw refuse(`is of the namespace ${quote(namespace)}; give each namespace a --notary-dir of its own`);
    try {
      return openCheckpoint(checkpoint, [this.#options.key, ...(this.#options.formerKeys ?? [])]);
    } catch (error) {
      throw isExecfleetError(error)
        ? refuse(
            "was not signed with this notary's key; to change the key, give the old one's public key with --former-keys",
          )
        : error;
    }
  }
}

/** The archive's times only go up, so one event dated far ahead would keep all later ones from expiring. */
function notFarAhead(ms: number): number {
  return Math.min(ms, Date.now() + MAX_AHEAD_MS);
}

function requireLength(file: string, bytes: number): void {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) < bytes) throw damaged(`${file} is missing or too short`);
}

async function syncFile(file: string): Promise<void> {
  const handle = await open(file, 'a');
  await handle.datasync().finally(() => handle.close());
}
