// The policy's `languages`: the built-in entries, as the operator has changed them, and the operator's own.
import { MIB, nameSchema, type OfferedLanguage } from '@execfleet/protocol';
import { z } from 'zod';
import { BUILT_IN_LANGUAGES } from './built-in-languages.ts';
import { type LanguageEntry, languageEntrySchema } from './language-schema.ts';

/** A worker sends its table with every heartbeat. */
const TABLE_BOUNDS = { entries: 128, characters: 65_536 };

/** Time enough for a Go that has to compile its standard library first. */
const COMPILE_LIMITS = { cpuMs: 60_000, timeoutMs: 180_000, memoryBytes: 512 * MIB, processes: 128, openFiles: 1024 };

const changeSchema = languageEntrySchema.partial().extend({ enabled: z.boolean().optional() });

export const languagesSchema = z.record(nameSchema, changeSchema).superRefine((table, context) => {
  if (Object.keys(table).length > TABLE_BOUNDS.entries)
    context.addIssue(`must have at most ${TABLE_BOUNDS.entries} entries`);
  if (JSON.stringify(table).length > TABLE_BOUNDS.characters)
    context.addIssue(`must have at most ${TABLE_BOUNDS.characters} characters in all`);
  for (const [name, change] of Object.entries(table)) {
    if (BUILT_IN_LANGUAGES.has(name)) continue;
    const message = `is required, since ${name} is not a built-in language (${[...BUILT_IN_LANGUAGES.keys()].join(', ')})`;
    for (const field of ['source', 'run'] as const)
      if (change[field] === undefined) context.addIssue({ code: 'custom', path: [name, field], message });
  }
});

/** One way to compile and run a language. */
export type Toolchain = Omit<OfferedLanguage, 'ceilings'> & { needs: string[] };

/** A worker offers the first of a language's toolchains that it has. */
export type Languages = ReadonlyMap<string, Toolchain[]>;

export function languagesFrom(written: z.output<typeof languagesSchema> = {}): Languages {
  const changes = new Map(Object.entries(written));
  const claimedIds = [...changes.values()].flatMap((change) => (change.enabled !== false && change.judge0_ids) || []);
  const languages = new Map<string, Toolchain[]>();
  for (const name of new Set([...BUILT_IN_LANGUAGES.keys(), ...changes.keys()])) {
    const { enabled = true, ...change } = changes.get(name) ?? {};
    if (!enabled) continue;
    const toolchains = (BUILT_IN_LANGUAGES.get(name) ?? [undefined]).map((builtIn) =>
      toolchainFrom(name, {
        ...builtIn,
        judge0_ids: builtIn?.judge0_ids?.filter((id) => !claimedIds.includes(id)),
        // These belong to the built-in compile command.
        ...(change.compile && { needs: [] }),
        // Another interpreter may take another syntax, and the built-in one may not be there.
        ...((change.run ?? change.source) && { check: undefined }),
        ...change,
        compile_limits: { ...builtIn?.compile_limits, ...change.compile_limits },
      }),
    );
    languages.set(name, toolchains);
  }
  return languages;
}

function toolchainFrom(name: string, entry: Partial<LanguageEntry>): Toolchain {
  // The schema has made sure of a source and a command.
  const { title = name, source = '', check, run = [], env, image, needs = [], outputs = ['**'] } = entry;
  const compile = entry.compile?.length ? entry.compile : undefined;
  return {
    ...{ title, source, compile, check, run, env, image, needs },
    compileLimits: compile ? { ...COMPILE_LIMITS, ...entry.compile_limits } : {},
    compileSetupMs: entry.compile_setup,
    outputs: compile ? outputs : [],
    memoryError: entry.memory_error,
    judge0Ids: entry.judge0_ids ?? [],
  };
}
