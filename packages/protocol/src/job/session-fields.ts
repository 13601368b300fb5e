// The parts of a job that open a session, and that ask for a terminal.
import { z } from 'zod';
import { count, DAY_MS, duration, GIB } from '../encoding/quantities.ts';
import { LIMIT_RANGES, type LimitName, type Limits } from './limits.ts';

export const SESSION_TIME_RANGE = { min: 100, max: LIMIT_RANGES.timeoutMs.max };

/** What a policy's `sessions` leaves out. */
export const SESSION_DEFAULTS = {
  idleMs: 15 * 60_000,
  lifetimeMs: 3_600_000,
  maxLifetimeMs: DAY_MS,
  perWorker: 256,
  /** Above a plain job's, since a session holds a whole project's tools at once. */
  limits: { cpus: 2, processes: 1024, openFiles: 4096, fileBytes: GIB } satisfies Partial<Limits>,
};

/** How many of a session's jobs may be waiting or running. */
export const JOBS_PER_SESSION = 128;

/** The limits that a job in a session has for itself. It shares the others. */
export const OWN_LIMITS: readonly LimitName[] = ['timeoutMs', 'graceMs', 'cpuMs', 'outputBytes'];

export const jobIdSchema = z.string().regex(/^[\w-]{1,64}$/, 'must be an id, as the fleet gave it');

export const sessionTimesSchema = z.strictObject({
  idleMs: duration(SESSION_TIME_RANGE).optional().describe('The session ends when it has had no job for this long.'),
  lifetimeMs: duration(SESSION_TIME_RANGE).optional().describe('The session ends this long from now, busy or not.'),
});

const sideSchema = count({ min: 1, max: 10_000 });

export const terminalSizeSchema = z.strictObject({ cols: sideSchema, rows: sideSchema });

export const ptySchema = z.strictObject({ cols: sideSchema.default(80), rows: sideSchema.default(24) });

export type SessionTimes = z.output<typeof sessionTimesSchema>;
export type TerminalSize = z.output<typeof terminalSizeSchema>;
