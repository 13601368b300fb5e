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

/** How many shell contexts a session keeps. The one that has been unused for longest makes room. */
export const CONTEXTS_PER_SESSION = 16;

/** The limits that a job in a session has for itself. It shares the others. */
export const OWN_LIMITS: readonly LimitName[] = ['timeoutMs', 'graceMs', 'cpuMs', 'outputBytes'];

export const jobIdSchema = z.string().regex(/^[\w-]{1,64}$/, 'must be an id, as the fleet gave it');

export const sessionTimesSchema = z.strictObject({
  idleMs: duration(SESSION_TIME_RANGE).optional().describe('The session ends when it has had no job for this long.'),
  lifetimeMs: duration(SESSION_TIME_RANGE).optional().describe('The session ends this long from now, busy or not.'),
});

export const openSessionSchema = sessionTimesSchema.extend({
  lifetimeMs: z
    .union([duration(SESSION_TIME_RANGE), z.literal('max')])
    .optional()
    .describe('The session ends this long from now, busy or not. "max" is the longest that is allowed.'),
});

export const contextSchema = z.string().regex(/^[\w-]{1,64}$/, 'must be 1 to 64 letters, digits, "_" or "-"');

const sideSchema = count({ min: 1, max: 10_000 });

export const terminalSizeSchema = z.strictObject({ cols: sideSchema, rows: sideSchema });

export const ptySchema = z.strictObject({ cols: sideSchema.default(80), rows: sideSchema.default(24) });

export type SessionTimes = z.output<typeof sessionTimesSchema>;
export type AskedTimes = z.output<typeof openSessionSchema>;
export type TerminalSize = z.output<typeof terminalSizeSchema>;
