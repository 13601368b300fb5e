// Expands a language's entry into the fields of ordinary jobs and steps.
import { type Language, OPTIONS_WORD } from '../api/languages.ts';
import { errorFromIssues } from '../errors/issues.ts';
import type { FileInput } from '../files/written-content.ts';
import type { JobInput } from '../job/job.ts';
import { LIMIT_NAMES, type Limits } from '../job/limits.ts';
import type { StepInput } from '../steps/written-steps.ts';

export const COMPILE_STEP = 'compile';

export interface Program {
  language: Language;
  source: FileInput;
  /** Further files, beside the source. */
  files?: Record<string, FileInput>;
  compilerOptions?: readonly string[];
}

/** What every job for this program has. The source replaces a file of the same name. */
export function programFields({
  language,
  source,
  files,
}: Program): Pick<JobInput, 'language' | 'image' | 'env' | 'files'> {
  const { name, image, env } = language;
  return { language: name, image, env, files: { ...files, [language.source]: source } };
}

/** Undefined for a language that is not compiled. `limits` replace the entry's own. */
export function compileStep(
  { language, compilerOptions = [] }: Program,
  limits?: Partial<Limits>,
): StepInput | undefined {
  const { name, compile, compileLimits } = language;
  if (compilerOptions.length > 0 && !takesOptions(language))
    throw errorFromIssues(
      [{ path: ['compilerOptions'], problem: `cannot be given for ${name}, which takes none` }],
      '',
    );
  return (
    compile && {
      name: COMPILE_STEP,
      argv: compile.flatMap((word) => (word === OPTIONS_WORD ? compilerOptions : [word])),
      limits: withinCeilings({ ...compileLimits, ...limits }, language),
      network: false,
    }
  );
}

export function takesOptions({ compile }: Pick<Language, 'compile'>): boolean {
  return compile?.includes(OPTIONS_WORD) ?? false;
}

/** For limits that the caller did not choose, and so must not be denied for. Unknown names are dropped. */
export function withinCeilings(limits: Partial<Limits>, { ceilings }: Pick<Language, 'ceilings'>): Partial<Limits> {
  return Object.fromEntries(
    LIMIT_NAMES.flatMap((name) => {
      const value = limits[name];
      return value === undefined ? [] : [[name, Math.min(value, ceilings[name] ?? value)]];
    }),
  );
}
