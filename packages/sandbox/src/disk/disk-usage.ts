// Measuring a workspace takes a look at every file. A large one is therefore measured only now and then, and in between
// its size is estimated, so that a short job does not pay for the files that it never touches.

/** A smaller workspace is measured after every job. */
const MANY_ENTRIES = 1000;
/** How long jobs may run on estimates, for each entry. A walk takes a few hundredths of that. */
const MS_PER_ENTRY = 0.1;

export interface DiskUsage {
  bytes: number;
  /** How much more of jobs' time may pass before it is measured again. */
  estimateForMs: number;
}

export function measured({ bytes, entries }: { bytes: number; entries: number }): DiskUsage {
  return { bytes, estimateForMs: entries > MANY_ENTRIES ? entries * MS_PER_ENTRY : 0 };
}

export function estimated(bytes: number, before: DiskUsage | undefined, spentMs: number): DiskUsage {
  return { bytes, estimateForMs: Math.max((before?.estimateForMs ?? 0) - Math.max(spentMs, 1), 0) };
}
