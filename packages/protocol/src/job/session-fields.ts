// The parts of a job that open a session, and that ask for a terminal.
import { z } from 'zod';
import { hostEntrySchema } from '../auth/hosts.ts';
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

const hostListSchema = z.array(hostEntrySchema).max(256);

/** Narrows what the policy and the token allow. An entry without a port stands for every port. */
export const networkSchema = z.strictObject({
  only: hostListSchema.optional().describe('The session reaches no other hosts.'),
  except: hostListSchema.optional().describe('The session reaches none of these.'),
});

export const openSessionSchema = sessionTimesSchema.extend({
  lifetimeMs: z
    .union([duration(SESSION_TIME_RANGE), z.literal('max')])
    .optional()
    .describe('The session ends this long from now, busy or not. "max" is the longest that is allowed.'),
  network: networkSchema.optional(),
  home: z
    .string()
    .regex(/^\/home\/\w[\w.-]{0,31}$/, 'must be a directory right under /home')
    .optional()
    .describe("A second path for /workspace, which is then the home of the session's ordinary user."),
  keepWorkspace: z
    .enum(['always', 'if-closed'])
    .optional()
    .describe('With "if-closed", the workspace is deleted when the session ends in any other way.'),
});

export const contextSchema = z.string().regex(/^[\w-]{1,64}$/, 'must be 1 to 64 letters, digits, "_" or "-"');

const sideSchema = count({ min: 1, max: 10_000 });

export const terminalSizeSchema = z.strictObject({ cols: sideSchema, rows: sideSchema });

export const ptySchema = z.strictObject({ cols: sideSchema.default(80), rows: sideSchema.default(24) });

export type Network = z.output<typeof networkSchema>;
export type SessionTimes = z.output<typeof sessionTimesSchema>;
export type AskedTimes = z.output<typeof openSessionSchema>;
export type TerminalSize = z.output<typeof terminalSizeSchema>;
