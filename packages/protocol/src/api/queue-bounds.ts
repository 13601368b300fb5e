import { DAY_MS, GIB } from '../encoding/quantities.ts';

/** What a namespace may hold. Its workers set these from their policy. */
export interface QueueBounds {
  /** How many jobs may wait, that is, be accepted and not yet started. */
  perSubject: number;
  perNamespace: number;
  /** How many may run at once. Without these, only the workers' slots count. */
  runningPerSubject?: number;
  runningPerNamespace?: number;
  /** For inputs, results and audit events together. */
  bytes: number;
  /** The share of `bytes` for results. Above it, the oldest results of the subject that holds the most are evicted. */
  resultBytes: number;
  /** How long a finished job is remembered. */
  retentionMs: number;
  workspacesPerSubject: number;
  /** Open, or waiting for a worker. */
  sessionsPerSubject: number;
  /**
   * A workspace is lost after `workspaceIdleMs` without a job, or if a job needs it and its node has been away for
   * `nodeAwayMs`.
   */
  workspaceIdleMs: number;
  nodeAwayMs: number;
  /** 1 if a lost workspace comes back from its snapshot without being asked to. */
  restoresLost: number;
  /** What each subject's blobs may take, and how long one lasts unused. */
  blobBytes: number;
  blobExpiryMs: number;
  /** Where some subjects differ. The entry `*` is for every subject that has none. */
  subjects?: [subject: string, bounds: SubjectBounds][];
}

export interface SubjectBounds
  extends Partial<
    Pick<QueueBounds, 'perSubject' | 'runningPerSubject' | 'workspacesPerSubject' | 'sessionsPerSubject' | 'blobBytes'>
  > {
  /** How many jobs it starts in one turn. */
  weight?: number;
  /** The CPU time that it may use in each period. Periods are counted from 1970, in UTC. */
  cpuQuotaMs?: number;
  quotaPeriodMs?: number;
}

export const RESULTS_SHARE = 1 / 4;

/** One subject may take this much of the room that the others leave, so there is always some left for a newcomer. */
export const SUBJECT_SHARE = 3 / 4;

export const DEFAULT_QUEUE_BOUNDS: QueueBounds = {
  perSubject: 100,
  perNamespace: 10_000,
  bytes: GIB,
  resultBytes: GIB * RESULTS_SHARE,
  retentionMs: DAY_MS,
  workspacesPerSubject: 100,
  sessionsPerSubject: 200,
  workspaceIdleMs: 7 * DAY_MS,
  nodeAwayMs: 10 * 60_000,
  restoresLost: 0,
  blobBytes: 10 * GIB,
  blobExpiryMs: DAY_MS,
};
