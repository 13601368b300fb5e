import { z } from 'zod';
import { byteSize, count, DAY_MS, duration, fraction, GIB, KIB, MIB } from '../encoding/quantities.ts';

const ANY_SIZE = 1024 * 1024 * GIB;

/** What a limit can be at all. The policy and the token set the ceilings that apply in practice. */
export const LIMIT_RANGES = {
  timeoutMs: { min: 1, max: 7 * DAY_MS },
  graceMs: { min: 0, max: 60_000 },
  cpuMs: { min: 1, max: 3650 * DAY_MS },
  memoryBytes: { min: 4 * MIB, max: ANY_SIZE },
  cpus: { min: 0.1, max: 1024 },
  processes: { min: 1, max: 4_194_304 },
  fileBytes: { min: 0, max: ANY_SIZE },
  openFiles: { min: 8, max: 1_048_576 },
  outputBytes: { min: 0, max: 16 * MIB },
  scratchBytes: { min: 4 * KIB, max: ANY_SIZE },
  stackBytes: { min: 256 * KIB, max: ANY_SIZE },
};

export const limitsSchema = z.strictObject({
  timeoutMs: duration(LIMIT_RANGES.timeoutMs).describe('How long the job may run before its processes get SIGTERM.'),
  graceMs: duration(LIMIT_RANGES.graceMs).describe('How long after SIGTERM the remaining processes get SIGKILL.'),
  cpuMs: duration(LIMIT_RANGES.cpuMs).describe(
    "The CPU time of all the job's processes together. The default is timeoutMs times cpus.",
  ),
  memoryBytes: byteSize(LIMIT_RANGES.memoryBytes).describe(
    'The memory of the whole job, including its scratch files. A job that needs more is killed.',
  ),
  cpus: fraction(LIMIT_RANGES.cpus).describe('How many CPUs the job may keep busy before it is throttled.'),
  processes: count(LIMIT_RANGES.processes).describe('How many processes and threads the job may have at once.'),
  fileBytes: byteSize(LIMIT_RANGES.fileBytes).describe(
    'The size of one file. A process that writes more gets SIGXFSZ.',
  ),
  openFiles: count(LIMIT_RANGES.openFiles).describe('How many files each process may have open.'),
  outputBytes: byteSize(LIMIT_RANGES.outputBytes).describe(
    'How much of stdout, and of stderr, is kept. The rest is counted and hashed, and the job goes on.',
  ),
  scratchBytes: byteSize(LIMIT_RANGES.scratchBytes).describe(
    'The size of each scratch directory. The default is half of memoryBytes.',
  ),
  // Left out of a result unless it was set, since an earlier version's client refuses a limit that it does not know.
  stackBytes: byteSize(LIMIT_RANGES.stackBytes)
    .optional()
    .describe("The stack of each process's main thread. The default is 8 MiB, which the job can raise with ulimit -s."),
});

export const someLimitsSchema = limitsSchema.partial();

const { timeoutMs: timeoutSchema } = limitsSchema.shape;

/** The limits that a job asks for. */
export const askedLimitsSchema = someLimitsSchema.extend({
  timeoutMs: z
    .union([z.literal('max'), timeoutSchema, z.strictObject({ atMost: timeoutSchema })], {
      error: (issue) => (issue.code === 'invalid_union' ? issue.errors[1]?.[0]?.message : undefined),
    })
    .describe(
      `${timeoutSchema.description} "max" is the highest that the policy and the token allow. { atMost } is the default or the given time, whichever is shorter.`,
    )
    .optional(),
});

export type AskedLimits = z.output<typeof askedLimitsSchema>;
export type Limits = z.output<typeof limitsSchema>;
export type LimitName = keyof Limits;

export const LIMIT_NAMES = limitsSchema.keyof().options;

/** `cpuMs` defaults to the timeout times `cpus`, and `scratchBytes` to half of the memory. */
export const DEFAULT_LIMITS: Omit<Limits, 'cpuMs' | 'scratchBytes'> = {
  timeoutMs: 60_000,
  graceMs: 1000,
  memoryBytes: 512 * MIB,
  cpus: 1,
  processes: 128,
  fileBytes: 64 * MIB,
  openFiles: 256,
  outputBytes: 256 * KIB,
};

export const DEFAULT_STACK_BYTES = 8 * MIB;

export const DEFAULT_CEILINGS: Limits = {
  timeoutMs: 600_000,
  graceMs: 5000,
  cpuMs: LIMIT_RANGES.cpuMs.max,
  memoryBytes: 4 * GIB,
  cpus: 8,
  processes: 1024,
  fileBytes: 4 * GIB,
  openFiles: 4096,
  outputBytes: 4 * MIB,
  scratchBytes: 4 * GIB,
};

/** How many threads are worth running under a limit of `cpus`, on a host that has so many. */
export function threadsFor(cpus: number, hostCpus = Infinity): number {
  return Math.min(Math.ceil(cpus), hostCpus);
}
