// Reads a request to SandboxFusion's `run_code`.
import { decodeBase64, isPlainObject, JOB_BOUNDS, workspacePathSchema } from '@execfleet/protocol';
import { z } from 'zod';
import { withoutNulls } from '../runner.ts';

const REPORTED_ISSUES = 5;

/** Answered with 422, and `detail` in the form that FastAPI gives it. */
export class InvalidRunCode extends Error {
  readonly detail: { loc: PropertyKey[]; msg: string; type: string }[];

  constructor(...issues: { path: PropertyKey[]; message: string }[]) {
    super(`invalid ${issues.map(({ path }) => String(path[0] ?? 'body')).join(', ')}`);
    this.detail = issues.map(({ path, message }) => ({ loc: ['body', ...path], msg: message, type: 'value_error' }));
  }
}

const numberSchema = z.union(
  [
    z.number(),
    z
      .string()
      .regex(/^-?\d{1,16}(\.\d{1,16})?$/, 'must be a number')
      .transform(Number),
  ],
  'must be a number',
);

const secondsSchema = numberSchema.pipe(z.number().min(0.001, 'must be at least 0.001')).default(10);

/** The gateway has turned the longest strings of the body into bytes as they arrived. */
const bytesSchema = z.union(
  [
    z.string().transform((text) => Buffer.from(text)),
    z.object({ data: z.instanceof(Buffer) }).transform(({ data }) => data),
  ],
  'must be a string of Unicode text',
);

const fileSchema = bytesSchema.transform((text, context) => {
  const bytes = decodeBase64(text.toString('latin1').replace(/\s+/g, ''));
  if (!bytes) context.addIssue('must be base64');
  return bytes ?? z.NEVER;
});

const required = {
  error: ({ input }: { input: unknown }) => (input === undefined ? 'Field required' : 'must be a string'),
};

const requestSchema = z.object(
  {
    code: z.string(required),
    language: z.string(required),
    stdin: bytesSchema.optional(),
    compile_timeout: secondsSchema,
    run_timeout: secondsSchema,
    /** Not above 0 for no limit. */
    memory_limit_MB: numberSchema.default(-1),
    files: z.preprocess(withoutNulls, z.record(z.string(), fileSchema).default({})),
    fetch_files: z.array(workspacePathSchema).max(JOB_BOUNDS.collectPatterns).default([]),
  },
  'must be a JSON object',
);

/** `fetched` has each path of `fetch_files` as it was written, and as it is in a result. */
export type RunCodeRequest = z.output<typeof requestSchema> & { fetched: [written: string, path: string][] };

export function parseRunCode(body: unknown): RunCodeRequest {
  const parsed = requestSchema.safeParse(withoutNulls(body));
  if (!parsed.success) throw new InvalidRunCode(...parsed.error.issues.slice(0, REPORTED_ISSUES));
  const written = isPlainObject(body) && Array.isArray(body.fetch_files) ? body.fetch_files : [];
  return { ...parsed.data, fetched: parsed.data.fetch_files.map((path, at) => [String(written[at]), path]) };
}
