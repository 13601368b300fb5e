// A language as a worker offers it, and as a client finds it in the fleet's status.
import { z } from 'zod';

const wordsSchema = z.array(z.string()).min(1);
const amountsSchema = z.record(z.string(), z.number());

/** The word of a compile command that stands for the submission's own options. */
export const OPTIONS_WORD = '{options}';

/** The other products' protocols that a gateway can serve. */
export const DIALECT_NAMES = ['e2b', 'judge0', 'sandboxfusion'] as const;

export type DialectName = (typeof DIALECT_NAMES)[number];

const offeredLanguageSchema = z.object({
  /** For people, such as `C++`. */
  title: z.string(),
  /** The file in /workspace that the source is written to. */
  source: z.string(),
  /** Absent if the source is run as it is. */
  compile: wordsSchema.optional(),
  compileLimits: amountsSchema,
  /** CPU time that the compiler may need for itself, beyond what a client allows for its program. */
  compileSetupMs: z.number().optional(),
  /** Patterns for the files that compiling makes. */
  outputs: z.array(z.string()),
  /** Fails if the source has a syntax error. For a judge in a language that is not compiled. */
  check: wordsSchema.optional(),
  run: wordsSchema,
  env: z.record(z.string(), z.string()).optional(),
  image: z.string().optional(),
  /** Of that image, or of the policy's default one. */
  imageDigest: z.string().optional(),
  /** What the runtime writes to stderr when its own heap is full. */
  memoryError: z.string().optional(),
  judge0Ids: z.array(z.number()),
  /** The worker's, so that a client can keep the limits that it chooses itself within them. */
  ceilings: amountsSchema,
});

/** The languages that a worker has found it can run, by name. */
export const offeredLanguagesSchema = z.record(z.string(), offeredLanguageSchema);

export type OfferedLanguage = z.infer<typeof offeredLanguageSchema>;

export interface Language extends OfferedLanguage {
  name: string;
  /** How many workers offer it. */
  workers: number;
  /** That of most of them. A program that is compiled in one job and run in another stays on it. */
  arch: string | undefined;
}
