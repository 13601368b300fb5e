import {
  commandFields,
  duration,
  envSchema,
  globSchema,
  JOB_BOUNDS,
  nameSchema,
  OPTIONS_WORD,
  programSchema,
  someLimitsSchema,
  workspacePathSchema,
} from '@execfleet/protocol';
import { z } from 'zod';

const argvSchema = commandFields.argv.unwrap();

export const languageEntrySchema = z.strictObject({
  title: z.string().min(1).max(128).optional(),
  source: workspacePathSchema.refine((path) => path !== '.', 'must name a file'),
  /** An empty list, in an override, says that nothing is compiled. */
  compile: z
    .array(z.string())
    .superRefine((words, context) => {
      if (words[0] === OPTIONS_WORD) context.addIssue('must start with the compiler');
      for (const { path, message } of (words.length > 0 && argvSchema.safeParse(words).error?.issues) || [])
        context.addIssue({ code: 'custom', path, message });
    })
    .optional(),
  compile_limits: someLimitsSchema.optional(),
  compile_setup: duration({ min: 0, max: 3_600_000 }, 's').optional(),
  outputs: z.array(globSchema).min(1).max(JOB_BOUNDS.collectPatterns).optional(),
  check: argvSchema.optional(),
  run: argvSchema,
  /** Further programs without which a worker does not offer the language. */
  needs: z.array(programSchema).max(16).optional(),
  env: envSchema.optional(),
  image: nameSchema.optional(),
  memory_error: z.string().min(1).max(256).optional(),
  judge0_ids: z.array(z.int().min(1).max(1_000_000)).max(16).optional(),
});

export type LanguageEntry = z.output<typeof languageEntrySchema>;
