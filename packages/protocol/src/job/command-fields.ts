// The fields that describe one command. A job has them, and so has each of its steps.
import { z } from 'zod';
import { byteSize, formatBytes, GIB, KIB, MIB } from '../encoding/quantities.ts';
import { sizeBound } from '../errors/issues.ts';
import { filesSchema } from '../files/contents.ts';
import { kernelText, pathSchema, programSchema } from '../files/paths.ts';
import { referencesSchema } from '../files/references.ts';

/** Together these stay under the 2 MiB that Linux gives a new program for arguments and environment. */
export const JOB_BOUNDS = {
  sourceBytes: MIB,
  arguments: 4096,
  argvBytes: MIB,
  /** Linux's limit on one argument or one `NAME=value`. */
  stringBytes: 128 * KIB - 1,
  pythonArgsBytes: 256 * KIB,
  envVariables: 512,
  envBytes: 256 * KIB,
  metadataBytes: 64 * KIB,
  /** The job as JSON text, where escapes can make a source six times longer. */
  jsonBytes: 8 * MIB,
  jsonWithInputsBytes: 128 * MIB,
  secrets: 32,
  collectPatterns: 64,
};

export const COMMANDS = ['argv', 'shell', 'python'] as const;

export function argvSchema(program: z.ZodType<string>) {
  return z
    .array(kernelText(JOB_BOUNDS.stringBytes))
    .min(1, 'must start with the program to run')
    .max(JOB_BOUNDS.arguments)
    .refine((argv) => totalBytes(argv) <= JOB_BOUNDS.argvBytes, atMost(JOB_BOUNDS.argvBytes))
    .superRefine(([name], context) => {
      const problem = name === undefined ? undefined : program.safeParse(name).error?.issues[0]?.message;
      if (problem) context.addIssue({ code: 'custom', path: [0], message: name ? problem : 'must not be empty' });
    });
}

export const envNameSchema = z
  .string()
  .refine((name) => !name.startsWith('_'), 'is reserved, as is every name that starts with "_"')
  .regex(
    // biome-ignore lint/suspicious/noControlCharactersInRegex: OpenAPI clients get this pattern, and Python's re has no \p{Cc}
    /^[^=\x00-\x1f\x7f-\x9f]{1,256}$/u,
    'must have a name of 1 to 256 characters, without "=" or control characters',
  );

export const envSchema = z
  .record(envNameSchema, kernelText(JOB_BOUNDS.stringBytes - KIB))
  .refine((env) => Object.keys(env).length <= JOB_BOUNDS.envVariables, {
    error: `must have at most ${JOB_BOUNDS.envVariables} variables`,
  })
  .refine((env) => totalBytes(Object.entries(env).flat()) <= JOB_BOUNDS.envBytes, atMost(JOB_BOUNDS.envBytes));

export const outputSchema = z
  .strictObject({
    /** Which part of a stream that is longer than `limits.outputBytes`. The start, by default. */
    keep: z.enum(['head', 'tail', 'ends']).optional(),
    encoding: z.enum(['utf8', 'base64']).optional(),
    /** Also stores each stream whole, as the result's `stdoutBlob` and `stderrBlob`. */
    blobs: z.boolean().optional(),
    /** While someone reads its live output, the command is slowed down to the rate at which that can be passed on. */
    paced: z.boolean().optional(),
    /** With `stop`, a command that writes more than `limits.outputBytes` to either stream ends as `output_limit`. */
    onLimit: z.enum(['continue', 'stop']).optional(),
    /** With `onLimit: "stop"`: how much it may write, if that differs from how much is kept. */
    maxBytes: byteSize({ min: 0, max: 1024 * GIB }).optional(),
  })
  .refine(({ onLimit, maxBytes }) => maxBytes === undefined || onLimit === 'stop', {
    path: ['maxBytes'],
    error: 'needs onLimit: "stop"',
  });

export type OutputOptions = z.output<typeof outputSchema>;

/** How much a command may write to each stream before it is stopped. */
export function mostOutputBytes({ outputBytes }: { outputBytes: number }, output: OutputOptions = {}): number {
  return output.onLimit === 'stop' ? (output.maxBytes ?? outputBytes) : Infinity;
}

export const commandFields = {
  /** A program and its arguments. No shell sees them. */
  argv: argvSchema(programSchema).optional(),
  /** A script for the policy's shell, which is /bin/sh by default. Needs ShellExecute. */
  shell: kernelText(JOB_BOUNDS.sourceBytes).min(1).optional(),
  /** Source for the policy's Python. Needs PythonExec. */
  python: kernelText(JOB_BOUNDS.sourceBytes).min(1).optional(),
  /** For `python`: the rest of its `sys.argv`. */
  args: z
    .array(kernelText(JOB_BOUNDS.stringBytes))
    .max(JOB_BOUNDS.arguments)
    .refine((args) => totalBytes(args) <= JOB_BOUNDS.pythonArgsBytes, atMost(JOB_BOUNDS.pythonArgsBytes))
    .optional(),
  /** /workspace by default. A relative path is under it. */
  cwd: pathSchema.optional(),
  /** Added to a fixed safe list. Nothing is inherited from the worker. */
  env: envSchema.optional(),
  files: filesSchema.optional(),
  /** The stdin and files that were given as blobs and trees. */
  references: referencesSchema.optional(),
};

export function totalBytes(texts: string[]): number {
  return texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

export function atMost(bytes: number) {
  return sizeBound(`must be at most ${formatBytes(bytes)} in all`);
}
