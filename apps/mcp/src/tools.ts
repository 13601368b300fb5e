// Each tool is a translation: its arguments to a job, and that job's result to a text.
import { withoutNulls } from '@execfleet/dialects';
import {
  type JobInput,
  LIMIT_RANGES,
  type LimitName,
  MIB,
  parseOrThrow,
  quote,
  type Result,
  resultSchema,
  workspacePathSchema,
} from '@execfleet/protocol';
import type { Tool } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { DEFAULT_TIMEOUT_MS } from './call-times.ts';
import { fileText, listingText, maskedNote } from './result-text.ts';

export interface Call {
  job: JobInput;
  /** For a command whose call has named one. */
  timeoutMs?: number;
  /** For an operation that has succeeded. The text may take that share of its usual room. */
  describe?(result: Result, share: number): { text?: string; note?: string };
}

export interface WorkspaceTool {
  definition: Tool;
  /** Throws `invalid_args`. */
  prepare(input: unknown): Call;
  /** Minimal valid arguments, used to test whether a token may use the tool at all. */
  sample: object;
}

/** What the server's operator has chosen for every command. */
export type CommandSettings = Pick<JobInput, 'image' | 'user' | 'persist'>;

function describeSandbox({ user, persist }: CommandSettings): string {
  const lasting =
    persist === 'all'
      ? 'files in /workspace, /tmp and the home, and installed packages, last, but processes'
      : 'files in /workspace last, but processes, /tmp';
  return (
    `Each call gets a fresh sandbox${user === 'root' ? ', as root' : ''}: ${lasting}, variables and the working ` +
    'directory do not. There is no terminal, and no network but the hosts that the operator allows.'
  );
}

const IN_WORKSPACE = 'In /workspace, and counted from there';

const lineNumber = z.int().min(1).optional();

export const OTHER_LIMITS = [
  'processes',
  'openFiles',
  'fileBytes',
  'scratchBytes',
  'stackBytes',
  'outputBytes',
  'cpus',
  'cpuMs',
] satisfies LimitName[];

const running = z.strictObject({
  cwd: z.string().optional().describe('/workspace by default'),
  stdin: z.string().optional(),
  timeout_s: z
    .number()
    .min(0.001)
    .max(LIMIT_RANGES.timeoutMs.max / 1000)
    .optional()
    .describe(`In seconds; ${DEFAULT_TIMEOUT_MS / 1000} by default. Many clients give up on a call after 60`),
  memory_mb: z
    .int()
    .min(LIMIT_RANGES.memoryBytes.min / MIB)
    .max(LIMIT_RANGES.memoryBytes.max / MIB)
    .optional()
    .describe('In MiB; 512 unless the operator has chosen otherwise'),
  limits: z
    .preprocess(
      withoutNulls,
      z.strictObject(Object.fromEntries(OTHER_LIMITS.map((name) => [name, z.number().optional()]))),
    )
    .optional()
    .describe('For when an answer says that a limit was reached. Sizes are in bytes'),
});

function commandCall(source: JobInput, { cwd, stdin, timeout_s, memory_mb, limits }: z.output<typeof running>): Call {
  return {
    job: {
      ...source,
      cwd: cwd || undefined,
      stdin,
      // With no terminal, Python would hold its output back until the end.
      env: { PYTHONUNBUFFERED: '1' },
      output: { keep: 'ends' },
      limits: { ...limits, memoryBytes: memory_mb && memory_mb * MIB },
    },
    timeoutMs: timeout_s && Math.round(timeout_s * 1000),
  };
}

export function workspaceTools(settings: CommandSettings = {}): WorkspaceTool[] {
  const sandbox = describeSandbox(settings);
  const outputSchema = jsonSchema(
    resultSchema.extend({ content: z.string().optional(), advice: z.string().optional() }),
  );
  const reads = { readOnlyHint: true, openWorldHint: false };

  function tool<Schema extends z.ZodObject>(
    about: Pick<Tool, 'name' | 'title' | 'description' | 'annotations'>,
    schema: Schema,
    sample: z.input<Schema>,
    prepare: (args: z.output<Schema>) => Call,
  ): WorkspaceTool {
    return {
      definition: { ...about, inputSchema: jsonSchema(schema), outputSchema },
      prepare: (input) => prepare(parseOrThrow(schema, withoutNulls(input), `the call of ${about.name}`)),
      sample,
    };
  }

  return [
    tool(
      {
        name: 'run_command',
        title: 'Run a command',
        description: `Runs a line or a script in the shell, which is /bin/sh by default. ${sandbox}`,
      },
      z.strictObject({ command: z.string().min(1), ...running.shape }),
      { command: 'true' },
      ({ command, ...rest }) => commandCall({ ...settings, shell: command }, rest),
    ),
    tool(
      {
        name: 'run_python',
        title: 'Run Python',
        description: `Runs Python source. Print what you want to see. ${sandbox}`,
      },
      z.strictObject({ code: z.string().min(1), ...running.shape }),
      { code: 'pass' },
      ({ code, ...rest }) => commandCall({ ...settings, python: code }, rest),
    ),
    tool(
      {
        name: 'read_file',
        title: 'Read a file',
        description: 'Reads a text file, or some of its lines. Of a long one it gives both ends.',
        annotations: reads,
      },
      z
        .strictObject({
          path: workspacePathSchema.describe(IN_WORKSPACE),
          start_line: lineNumber.describe('From 1'),
          end_line: lineNumber.describe('Included'),
        })
        .refine(({ start_line = 1, end_line = Infinity }) => start_line <= end_line, {
          path: ['end_line'],
          error: 'must not be before start_line',
        }),
      { path: 'a' },
      ({ path, ...range }) => ({
        job: { operation: { kind: 'read', path } },
        describe({ files }, share) {
          const [file] = Object.values(files);
          const read = fileText(Buffer.from(file?.base64 ?? '', 'base64'), range, share);
          return file?.masked ? { ...read, note: read.note ?? maskedNote(path) } : read;
        },
      }),
    ),
    tool(
      {
        name: 'write_file',
        title: 'Write a file',
        description: 'Makes or replaces a file, and makes its directories.',
        annotations: { idempotentHint: true, openWorldHint: false },
      },
      z.strictObject({
        path: z
          .string()
          .refine((path) => !path.endsWith('/'), 'must name a file, and not end in "/"')
          .pipe(workspacePathSchema)
          .describe(IN_WORKSPACE),
        content: z.string(),
        encoding: z.enum(['utf8', 'utf-8', 'base64']).optional().describe('Of content; utf8 by default'),
        executable: z.boolean().optional(),
      }),
      { path: 'a', content: '' },
      ({ path, content, encoding, executable }) => ({
        job: {
          operation: { kind: 'write' },
          files: { [path]: { executable, ...(encoding === 'base64' ? { base64: content } : { text: content }) } },
        },
        describe: () => ({ text: `wrote ${Buffer.from(content, encoding).length} bytes to ${quote(path)}` }),
      }),
    ),
    tool(
      {
        name: 'list_files',
        title: 'List files',
        description: 'Lists a directory, /workspace by default.',
        annotations: reads,
      },
      z.strictObject({
        path: z
          .string()
          .transform((path) => path || '.')
          .pipe(workspacePathSchema)
          .optional()
          .describe(IN_WORKSPACE),
        recursive: z.boolean().optional(),
      }),
      {},
      ({ path = '.', recursive }) => ({
        job: { operation: { kind: 'list', path, recursive } },
        describe: ({ entries = [] }, share) => ({ text: listingText(entries, share) }),
      }),
    ),
  ];
}

// `$schema` is left out, because clients support different dialects and these keywords exist in all of them.
export function jsonSchema(schema: z.ZodObject): Tool['inputSchema'] {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest as Tool['inputSchema'];
}
