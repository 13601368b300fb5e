// A fleet drops a job once it has ended, but Judge0 gives a submission's own fields back. They travel in its metadata.
import { KIB, type StoredResult } from '@execfleet/protocol';
import { z } from 'zod';
import type { NumberedLanguage } from './languages.ts';
import type { LimitSettings } from './settings.ts';
import type { Submission } from './submission.ts';

/** For the texts together. They are kept in this order, and one that does not fit is left out. */
const TEXT_BYTES = 32 * KIB;
const ECHOED_TEXTS = ['stdin', 'expected_output', 'source_code', 'additional_files'] as const;

const echoSchema = z.object({
  settings: z.record(z.string(), z.unknown()),
  /** In base64. */
  texts: z.record(z.string(), z.base64().nullable()),
});

export function echoOf(
  submission: Submission,
  { id, name }: NumberedLanguage,
  limits: LimitSettings,
): { judge0: object } {
  const { cpu_time_limit, wall_time_limit } = limits;
  const {
    number_of_runs,
    redirect_stderr_to_stdout,
    enable_network,
    cpu_extra_time = 0,
    callback_url = null,
  } = submission;
  const settings = {
    ...{ language_id: id, language: { id, name }, ...limits },
    ...{ cpu_time_limit: decimal(cpu_time_limit), wall_time_limit: decimal(wall_time_limit) },
    ...{ cpu_extra_time: decimal(cpu_extra_time), number_of_runs, redirect_stderr_to_stdout, enable_network },
    compiler_options: submission.compiler_options?.text ?? null,
    command_line_arguments: submission.command_line_arguments?.text ?? null,
    callback_url: callback_url?.slice(0, 2 * KIB) ?? null,
    enable_per_process_and_thread_time_limit: false,
    enable_per_process_and_thread_memory_limit: false,
  };
  const texts: Record<string, string | null> = {};
  let room = TEXT_BYTES;
  for (const field of ECHOED_TEXTS) {
    const text = submission[field];
    if (text && text.length > room) continue;
    room -= text?.length ?? 0;
    texts[field] = text?.toString('base64') ?? null;
  }
  return { judge0: { settings, texts } };
}

/** Empty for a job that came in another way. */
export function echoIn({ metadata }: StoredResult): Record<string, unknown> {
  const { settings, texts = {} } = echoSchema.safeParse(metadata.judge0).data ?? {};
  const decoded = Object.entries(texts).map(([field, text]) => [
    field,
    text === null ? null : Buffer.from(text, 'base64'),
  ]);
  return { ...settings, ...Object.fromEntries(decoded) };
}

function decimal(seconds: number): string {
  return Number.isInteger(seconds) ? seconds.toFixed(1) : String(seconds);
}
