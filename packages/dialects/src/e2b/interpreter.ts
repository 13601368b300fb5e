// The code interpreter: a call is a job in a Python or shell context.
import { envSchema, type JobInput, quote } from '@execfleet/protocol';
import { z } from 'zod';
import { unsupported } from './errors.ts';

export const executeSchema = z.object({
  code: z.string(),
  context_id: z.string().optional(),
  language: z.string().optional(),
  env_vars: envSchema.default({}),
});

export const newContextSchema = z.object({ language: z.string().optional(), cwd: z.string().max(4096).optional() });

export const codeContextSchema = z.object({
  id: z.string(),
  language: z.enum(['python', 'bash']),
  cwd: z.string(),
  /** Of the session's context. A restart takes a new one. */
  name: z.string(),
});

export type CodeContext = z.output<typeof codeContextSchema>;

export function languageNamed(name = 'python'): CodeContext['language'] {
  const known = codeContextSchema.shape.language.safeParse(name.toLowerCase()).data;
  if (known) return known;
  throw unsupported(`contexts for ${quote(name)}`, 'use python or bash, or write a file and run it as a command');
}

export function codeJob({ name, language }: CodeContext, code: string, env: Record<string, string>): JobInput {
  const command = language === 'python' ? { python: code || 'pass', notebook: true } : { shell: code || ':' };
  return { ...command, context: name, env, limits: { timeoutMs: 'max' }, output: { paced: true, keep: 'ends' } };
}

const ENTER = `try: __import__('os').chdir(__import__('sys').argv[1])
except OSError as error: raise SystemExit(error)`;

/** Starts the context in its directory. */
export function enterJob({ name, language, cwd }: CodeContext): JobInput {
  if (language === 'python') return { python: ENTER, args: [cwd], context: name };
  return { shell: 'cd -- "$DIRECTORY"', env: { DIRECTORY: cwd }, context: name };
}

/** Ends a Python context's interpreter, with what it has started. */
export function endInterpreterJob({ name }: CodeContext): JobInput {
  return { python: 'import os; os.killpg(0, 9)', context: name };
}
