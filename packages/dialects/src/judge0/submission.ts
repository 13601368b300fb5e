// Reads a submission as leniently as Judge0 does: nulls and empty values are left out, numbers and switches may be
// text, and unknown fields are ignored.
import { decodeBase64, isPlainObject } from '@execfleet/protocol';
import { split } from 'shlex';
import { z } from 'zod';
import { withoutNulls } from '../runner.ts';
import { JUDGE0_BOUNDS } from './settings.ts';

const BLANK = "can't be blank";

/** Judge0 answers 422 with `errors` as the body. */
export class InvalidSubmission extends Error {
  readonly errors: Record<string, string[]>;

  constructor(errors: Record<string, string[]>) {
    super(`invalid ${Object.keys(errors).join(', ')}`);
    this.errors = errors;
  }
}

const unlessEmpty = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === '' ? undefined : value), schema);

const numberSchema = z
  .union([z.number(), z.string().regex(/^\s*-?(\d{1,16}(\.\d{0,16})?|\.\d{1,16})\s*$/, 'is not a number')], {
    error: ({ input }) => (input === undefined ? BLANK : 'is not a number'),
  })
  .transform(Number);

const amountSchema = unlessEmpty(numberSchema.pipe(z.number().min(0, 'must be greater than or equal to 0')).optional());

const switchSchema = unlessEmpty(
  z.union([z.boolean(), z.literal([0, 1]).transform(Boolean), z.stringbool()], 'must be true or false').default(false),
);

const textSchema = z.union([z.string(), z.number().transform(String)], 'must be a string');

const base64Schema = textSchema.transform((text, context) => {
  const bytes = decodeBase64(text.replace(/\s+/g, ''));
  if (!bytes) context.addIssue('is not base64');
  return bytes ?? z.NEVER;
});

/** Split as a shell would split them, but nothing in them is expanded or run. */
const wordsSchema = unlessEmpty(
  textSchema
    .pipe(
      z
        .string()
        .max(JUDGE0_BOUNDS.optionCharacters, `is too long (maximum is ${JUDGE0_BOUNDS.optionCharacters} characters)`),
    )
    .transform((text, context) => {
      try {
        const words = split(text);
        if (words.some((word) => word.includes('\0'))) context.addIssue('must not contain a NUL character');
        return { text, words };
      } catch {
        context.addIssue('has a quote or a backslash that is not closed');
        return z.NEVER;
      }
    })
    .optional(),
);

function schemaWith(content: z.ZodType<Buffer>) {
  const runs = `must be a whole number from 1 to ${JUDGE0_BOUNDS.runs}`;
  return z.object({
    language_id: unlessEmpty(numberSchema),
    source_code: content.optional(),
    stdin: content.optional(),
    expected_output: content.optional(),
    additional_files: unlessEmpty(base64Schema.optional()),
    compiler_options: wordsSchema,
    command_line_arguments: wordsSchema,
    cpu_time_limit: amountSchema,
    cpu_extra_time: amountSchema,
    wall_time_limit: amountSchema,
    memory_limit: amountSchema,
    stack_limit: amountSchema,
    max_processes_and_or_threads: amountSchema,
    max_file_size: amountSchema,
    number_of_runs: unlessEmpty(numberSchema.pipe(z.int(runs).min(1, runs).max(JUDGE0_BOUNDS.runs, runs)).default(1)),
    redirect_stderr_to_stdout: switchSchema,
    enable_network: switchSchema,
    callback_url: unlessEmpty(z.string('must be a string').optional()),
  });
}

const SCHEMAS = {
  plain: schemaWith(textSchema.transform((text) => Buffer.from(text))),
  base64: schemaWith(base64Schema),
};

export type Submission = z.output<typeof SCHEMAS.plain>;

export function parseSubmission(body: unknown, isBase64: boolean): Submission {
  const parsed = SCHEMAS[isBase64 ? 'base64' : 'plain'].safeParse(isPlainObject(body) ? withoutNulls(body) : {});
  if (parsed.success) return parsed.data;
  throw new InvalidSubmission(Object.fromEntries(parsed.error.issues.map(({ path, message }) => [path[0], [message]])));
}

export function blank(field: keyof Submission): InvalidSubmission {
  return new InvalidSubmission({ [field]: [BLANK] });
}
