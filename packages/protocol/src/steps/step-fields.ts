// A job's steps as they are stored, with a size and a digest in place of each input.
import { z } from 'zod';
import { blobRefSchema } from '../api/blobs.ts';
import { MIB } from '../encoding/quantities.ts';
import { contentSchema } from '../files/contents.ts';
import { kernelText, pathSchema } from '../files/paths.ts';
import { argvSchema, commandFields, outputSchema } from '../job/command-fields.ts';
import { someLimitsSchema } from '../job/limits.ts';

export const STEP_BOUNDS = {
  /** A thousand cases, and room to build what they run. */
  steps: 1024,
  nameBytes: 128,
  /** JSON values in all of a job's steps. */
  values: 100_000,
  /** How many steps run side by side, whatever their `cpus`. */
  atOnce: 16,
  /** An expected output, and the output that a checker is given, are held in the worker's memory. */
  comparedBytes: 64 * MIB,
};

/** What a checker finds in its /workspace, beside its own files. */
export const CHECKER_FILES = { input: 'input', output: 'output', answer: 'answer' };

/** A step often runs what an earlier one built, so its program may be a path from its `cwd`, such as ./main. */
const stepCommandFields = { ...commandFields, argv: argvSchema(pathSchema).optional() };

const exitCodeSchema = z.int().min(0).max(255);

/** An interactor or a checker. It has a sandbox of its own, with no network, no secrets and only its own files. */
export const judgeSchema = z.strictObject({
  ...stepCommandFields,
  limits: someLimitsSchema.optional(),
  /** By default 0 accepts and every other code rejects. With `wrong`, any third code is a failure of the judge. */
  exitCodes: z
    .strictObject({ accepted: exitCodeSchema.optional(), wrong: z.array(exitCodeSchema).min(1).max(255).optional() })
    .optional(),
});

const toleranceSchema = z.number().min(0);

export const expectSchema = z.strictObject({
  stdout: z.union([contentSchema, z.strictObject({ blob: blobRefSchema })]).optional(),
  /** `lines` by default, or `tokens` if there is a tolerance. */
  compare: z.enum(['exact', 'lines', 'tokens']).optional(),
  /** Two numbers match if they are this close, absolutely or relatively. One number sets both. */
  tolerance: z
    .union([toleranceSchema, z.strictObject({ absolute: toleranceSchema, relative: toleranceSchema }).partial()], {
      error: 'must be a number that is not negative, or { absolute, relative }',
    })
    .optional(),
  /** Decides in place of `compare`, once the step has ended. */
  checker: judgeSchema.optional(),
});

export const stepSchema = z.strictObject({
  /** `step-1`, `step-2` and so on by default. */
  name: kernelText(STEP_BOUNDS.nameBytes).min(1).optional(),
  ...stepCommandFields,
  stdin: contentSchema.optional(),
  /** Those that it leaves out are the job's. */
  limits: someLimitsSchema.optional(),
  output: outputSchema.optional(),
  /** False keeps the step off the network, whatever the token allows. */
  network: z.boolean().optional(),
  /** What it writes is dropped, and it may run beside other such steps. */
  discard: z.boolean().optional(),
  /** By default, the steps after one that is not `ok` are skipped. */
  onFailure: z.enum(['stop', 'continue']).optional(),
  expect: expectSchema.optional(),
  /** Its stdout is the step's stdin, and the reverse. */
  interactor: judgeSchema.optional(),
});

export const stepsSchema = z.array(stepSchema).min(1, 'must have at least one step').max(STEP_BOUNDS.steps);

export type Judge = z.output<typeof judgeSchema>;
export type Expectation = z.output<typeof expectSchema>;
export type JobStep = z.output<typeof stepSchema>;

export function nameOfStep({ name }: { name?: string }, at: number): string {
  return name ?? `step-${at + 1}`;
}
