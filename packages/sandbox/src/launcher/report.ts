// The worker's end of launcher/monitor/report.c.
import { z } from 'zod';

/** What init saw. A negative count means that there was no meter for it. */
export const reportSchema = z.object({
  reason: z.enum(['none', 'timeout', 'cpu', 'memory', 'lease', 'stopped', 'disk', 'full', 'session']),
  exitCode: z.number(),
  signal: z.number(),
  failedStage: z.enum(['none', 'cwd', 'changed', 'exec', 'spawn', 'connect', 'relay']),
  errno: z.number(),
  wallUs: z.number(),
  cpuUs: z.number(),
  /** Without files. A job in a session has only its largest process as its own peak. */
  peakBytes: z.number(),
  /** All that counted against the limit. */
  sandboxPeakBytes: z.number(),
  oomKills: z.number(),
  limitHits: z.number(),
  workspaceBytes: z.number(),
  /** Negative if `workspaceBytes` is an estimate. */
  workspaceEntries: z.number(),
  refusedForks: z.number(),
  peakThreads: z.number(),
  /** Of the processes that were there when the job was stopped, or outlived the main one. */
  threads: z.number(),
  throttledUs: z.number(),
  scratchWasFull: z.boolean(),
  fileIsAtLimit: z.boolean(),
  gotSigxfsz: z.boolean(),
  hadAllFilesOpen: z.boolean(),
  backgroundKilled: z.number(),
});

export type Report = z.infer<typeof reportSchema>;
