// Judge0's language ids, for the languages that the fleet offers.
import type { Language } from '@execfleet/protocol';
import { join } from 'shlex';

/** A program that is all in `additional_files`, with Bash scripts named `compile` and `run`. */
export const MULTI_FILE_ID = 89;

export interface NumberedLanguage {
  id: number;
  name: string;
  language: Language;
}

export function numberLanguages(languages: Language[]): NumberedLanguage[] {
  const numbered = new Map<number, NumberedLanguage>();
  for (const language of languages) {
    const { name, title, judge0Ids, compile, run } = language;
    const program = (compile ?? run)[0]?.split('/').at(-1);
    for (const id of judge0Ids) numbered.set(id, { id, name: `${title} (${program})`, language });
    if (name === 'bash') numbered.set(MULTI_FILE_ID, { id: MULTI_FILE_ID, name: 'Multi-file program', language });
  }
  return [...numbered.values()].sort((one, other) => one.id - other.id);
}

export function describeLanguage({ id, name, language: { source, compile, run } }: NumberedLanguage): object {
  const commands = { source_file: source, compile_cmd: compile ? join(compile) : null, run_cmd: join(run) };
  const none = { source_file: null, compile_cmd: null, run_cmd: null };
  return { id, name, is_archived: false, ...(id === MULTI_FILE_ID ? none : commands) };
}
