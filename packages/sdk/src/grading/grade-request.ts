// Checks the shape of a request. Contents and commands are checked with the job that they become part of.
import {
  type ContentInput,
  count,
  expectSchema,
  type FileInput,
  isPlainObject,
  type JobInput,
  type JudgeInput,
  judgeSchema,
  MIB,
  nameSchema,
  outputSchema,
  parseOrThrow,
  someLimitsSchema,
  stepSchema,
} from '@execfleet/protocol';
import { z } from 'zod';

const MAX_CASES = 1000;

const contentSchema = z.custom<ContentInput>(
  (value) => typeof value === 'string' || (typeof value === 'object' && value !== null),
  {
    error: ({ input }) => (input === undefined ? 'is required' : 'must be text, bytes or { blob }'),
  },
);

const programShape = {
  language: nameSchema,
  source: contentSchema,
  files: z.custom<Record<string, FileInput>>(isPlainObject, 'must be an object').optional(),
  compilerOptions: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
};

const sourceJudgeSchema = judgeSchema.pick({ limits: true, exitCodes: true }).extend(programShape);

const caseSchema = z.strictObject({
  name: stepSchema.shape.name,
  input: contentSchema.optional(),
  answer: contentSchema.optional(),
  limits: someLimitsSchema.optional(),
});

const gradingJudgeSchema = z.custom<JudgeInput>(isPlainObject, 'must be an object').optional();

const passedOn = <Field extends keyof JobInput>(_: Field) => z.custom<JobInput[Field]>().optional();

const requestSchema = z
  .strictObject({
    ...programShape,
    ...expectSchema.pick({ compare: true, tolerance: true }).shape,
    cases: z.array(caseSchema).min(1).max(MAX_CASES),
    limits: someLimitsSchema.optional(),
    maxOutputBytes: outputSchema.shape.maxBytes.unwrap().default(64 * MIB),
    checker: gradingJudgeSchema,
    interactor: gradingJudgeSchema,
    stopOnFailure: z.boolean().default(false),
    parallel: count({ min: 1, max: 1024 }).default(1),
    requires: passedOn('requires'),
    priority: passedOn('priority'),
    // Grading changes nothing outside its sandboxes, so it is safe to repeat.
    retries: passedOn('retries').default(2),
    expiresInMs: passedOn('expiresInMs'),
    metadata: passedOn('metadata'),
    tags: passedOn('tags'),
  })
  .superRefine(({ checker, interactor, compare, tolerance, cases }, context) => {
    const refuse = (path: PropertyKey[], message: string): void => context.addIssue({ code: 'custom', path, message });
    if (checker && interactor) refuse(['checker'], 'cannot be used with an interactor, whose exit code is the verdict');
    if (checker ?? interactor) {
      if (compare !== undefined || tolerance !== undefined)
        refuse([checker ? 'checker' : 'interactor'], 'takes the place of compare and tolerance');
      return;
    }
    // Or a misspelt or missing answer would accept any output.
    const at = cases.findIndex(({ answer }) => answer === undefined);
    if (at >= 0) refuse(['cases', at, 'answer'], 'is required, unless there is a checker or an interactor');
  });

export type CheckedRequest = z.output<typeof requestSchema>;
export type SourceJudge = z.output<typeof sourceJudgeSchema>;
export type JudgeRole = 'checker' | 'interactor';

export function parseGradeRequest(request: unknown): CheckedRequest {
  return parseOrThrow(requestSchema, request, 'the request');
}

/** Undefined for a judge that is given as a command. */
export function parseSourceJudge(role: JudgeRole, judge: object): SourceJudge | undefined {
  if (!('language' in judge || 'source' in judge)) return undefined;
  return parseOrThrow(z.record(z.string(), sourceJudgeSchema), { [role]: judge }, 'the request')[role];
}
