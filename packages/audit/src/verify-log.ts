import type { Checkpoint } from './checkpoint.ts';
import { readEvent, seqOf } from './event-line.ts';
import { type Removal, removalIn } from './log-start.ts';
import { Frontier, leafHash, subtreesOf } from './merkle.ts';
import { describeEvents, MAX_PROBLEMS, SequenceCheck } from './sequence-check.ts';

const BREAK = '{"jobId":null,"kind":"audit.break"';

export interface LogSource {
  /** Every line from the first, a batch at a time. Blank ones are skipped. */
  lines(): AsyncIterable<string[]>;
  /** For a log whose first event is `seq`: the right edge of the tree before it, if that is known. */
  subtreesBefore?(seq: number): Promise<Buffer[] | undefined>;
  /**
   * A batch of the notary's leaf hashes, starting at a seq. They are used to locate an altered line, in a second pass
   * over `lines`, and are trusted only if they produce the signed root.
   */
  leaves?(from: number): Promise<Buffer[]>;
}

export type Removed = Omit<Removal, 'subtrees'>;

export interface LogReport {
  /** How many events the latest checkpoint covers. */
  sealed: number;
  /** Events beyond that, of which only the form and numbering have been checked. */
  unsealed: number;
  /** The seqs of the sealed events that record a break which an operator accepted. */
  breaks: number[];
  /** If the log's first events are gone: the last of them, why, and the sealed event that says so. */
  removed?: Removed;
  /** Empty if the log is intact. */
  problems: string[];
}

/** Hashes each event once, so that a growing log can be checked repeatedly. `verifyLog` explains a mismatch. */
export class IncrementalLog {
  readonly breaks: number[] = [];
  /** How many events came before the first that was added. */
  readonly start: number;
  readonly #tree: Frontier;
  #removed: Removed | undefined;

  constructor(start = 0, subtrees: Buffer[] = []) {
    this.start = start;
    this.#tree = new Frontier(start, [...subtrees]);
  }

  get size(): number {
    return this.#tree.size;
  }

  /** Events may be missing from the start only if one of the first `sealed` records their removal. */
  checkStart(sealed: number): { removed?: Removed; problems: string[] } {
    if (this.start === 0) return { problems: [] };
    if (this.#removed && this.#removed.seq <= sealed) return { removed: this.#removed, problems: [] };
    return { problems: [`${describeEvents(1, this.start)} missing, and no sealed event records their removal`] };
  }

  add(event: string): void {
    this.#tree.add(leafHash(event));
    if (event.startsWith(BREAK)) this.breaks.push(this.size);
    const removal = this.start > 0 && !this.#removed ? removalIn(event) : undefined;
    if (removal && removal.through >= this.start)
      this.#removed = { through: this.start, cause: removal.cause, seq: this.size };
  }

  matches({ size, root }: Checkpoint): boolean {
    return size === this.size && root.equals(this.#tree.root());
  }
}

/**
 * The caller must have verified the checkpoints' signatures. If the log matches every root, they are also consistent.
 * Checkpoints from before the log's first event are not checked.
 */
export async function verifyLog(source: LogSource, checkpoints: Checkpoint[]): Promise<LogReport> {
  let heads = checkpoints.toSorted((one, other) => one.size - other.size);
  const latest = heads.at(-1) as Checkpoint;
  const [sequence, verdicts] = [new SequenceCheck(), [] as boolean[]];
  let [log, subtrees, first] = [new IncrementalLog(), [] as Buffer[], 0];
  function compare(): void {
    for (let head = heads[verdicts.length]; head?.size === log.size; head = heads[verdicts.length]) {
      verdicts.push(log.matches(head));
    }
  }
  function add(event: string, line: number): void {
    // A sealed event is covered by the root hash, so only unsealed events need to be parsed.
    sequence.add(log.size < latest.size ? seqOf(event) : (readEvent(event)?.seq ?? Number.NaN), line);
    log.add(event);
    compare();
  }
  async function begin(event: string, line: number): Promise<void> {
    first = Math.max(readEvent(event)?.seq ?? 1, 1);
    const found = first > 1 && first <= latest.size ? await source.subtreesBefore?.(first) : undefined;
    if (found?.length === subtreesOf(0, first - 1).length) {
      [log, subtrees, sequence.reached] = [new IncrementalLog(first - 1, found), found, first - 1];
      heads = heads.filter(({ size }) => size >= first - 1);
      verdicts.length = 0;
      compare();
    }
    add(event, line);
  }

  compare();
  await eachEvent(source, (event, line) => (first > 0 ? add : begin)(event, line));

  const { removed, problems } = log.checkStart(latest.size);
  problems.push(...sequence.problems());
  if (first > latest.size && latest.size > 0)
    problems.push('the checkpoint covers none of these events; if its own have expired, give it with --earlier');
  if (log.size < latest.size && sequence.reached < latest.size) {
    problems.push(`the end has been cut off: ${describeEvents(sequence.reached + 1, latest.size)} missing`);
  }
  const firstBad = heads.findIndex((_, at) => verdicts[at] !== true);
  const bad = heads[firstBad];
  if (bad && verdicts.includes(true, firstBad)) {
    problems.push(
      `the checkpoints are not consistent: the log matches a later one, but not the one of ${bad.size} events`,
    );
  } else if (bad) {
    problems.push(...(await alteredLines(source, new Frontier(log.start, subtrees), latest).catch(() => [])));
    const range = describeEvents((heads[firstBad - 1]?.size ?? log.start) + 1, bad.size);
    if (problems.length === 0)
      problems.push(`${range} not as signed; to narrow that down takes the notary's archive, or more checkpoints`);
  }
  const breaks = log.breaks.filter((seq) => seq <= latest.size);
  return {
    sealed: latest.size,
    unsealed: Math.max(log.size - latest.size, 0),
    breaks,
    ...(removed && { removed }),
    problems,
  };
}

async function eachEvent(source: LogSource, use: (event: string, line: number) => Promise<void> | void): Promise<void> {
  let line = 0;
  for await (const batch of source.lines()) {
    for (const event of batch) {
      line++;
      const waiting = event === '' ? undefined : use(event, line);
      if (waiting) await waiting;
    }
  }
}

async function alteredLines(source: LogSource, tree: Frontier, { size, root }: Checkpoint): Promise<string[]> {
  const { leaves } = source;
  if (!leaves) return [];
  while (tree.size < size) {
    const more = (await leaves(tree.size + 1)).slice(0, size - tree.size);
    if (more.length === 0) return [];
    for (const leaf of more) tree.add(leaf);
  }
  if (!tree.root().equals(root)) return [];

  const altered: string[] = [];
  let window = { from: 1, hashes: [] as Buffer[] };
  await eachEvent(source, async (event, line) => {
    const seq = seqOf(event);
    if (!(Number.isInteger(seq) && seq >= 1 && seq <= size) || altered.length === MAX_PROBLEMS) return;
    if (!window.hashes[seq - window.from]) window = { from: seq, hashes: await leaves(seq) };
    if (!window.hashes[seq - window.from]?.equals(leafHash(event)))
      altered.push(`line ${line}: this is not event ${seq} as it was signed`);
  });
  return altered;
}
