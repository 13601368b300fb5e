import { isExecfleetError, type Page, type Receipt } from '@execfleet/protocol';

/** The sealed events, read from the notary's directory or over HTTP. */
export interface Archive {
  /** The latest signed checkpoint. */
  checkpoint(): Promise<string>;
  /** The latest checkpoint that each group of witnesses has cosigned, with their cosignatures. The newest is first. */
  cosigned(): Promise<string[]>;
  /** `next` is `from` if nothing has been sealed from there on. Throws `behind_retention` for a removed event. */
  page(from: number): Promise<Page>;
  /** The seq of the first event at or after `time`. If there is none, the seq of the next event to be sealed. */
  seqAt(time: string): Promise<number>;
  /** A batch of leaf hashes, starting at the seq `from`. */
  leaves(from: number): Promise<Buffer[]>;
  inclusion(seq: number, size: number): Promise<Buffer[]>;
  consistency(earlier: number, later: number): Promise<Buffer[]>;
  /**
   * Uses the checkpoint with the most cosignatures that covers the job's events. Throws `not_found` if none of those
   * events has been sealed.
   */
  receipt(jobId: string): Promise<Receipt>;
}

/** The first event that the archive still has. A failure to read is left for the next read to report. */
export function oldestIn(archive: Archive): Promise<number> {
  return archive.page(1).then(
    () => 1,
    (error: unknown) => (isExecfleetError(error, 'behind_retention') && error.details.oldest) || 1,
  );
}

/** The right edge of the tree before the event `seq`, which is the proof for that event as a tree's last leaf. */
export async function subtreesBefore(archive: Archive, seq: number): Promise<Buffer[]> {
  return (await archive.inclusion(seq, seq)).reverse();
}
