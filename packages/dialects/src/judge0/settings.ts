// A submission's limits in Judge0's units, which are seconds and KiB, and what /config_info says of them.
import { DEFAULT_CEILINGS, KIB, type Language, LIMIT_RANGES, type Limits, takesOptions } from '@execfleet/protocol';

export const JUDGE0_BOUNDS = { batch: 20, runs: 20, optionCharacters: 512, zipBytes: 10_240 * KIB, zipEntries: 1000 };

/** The release whose behaviour is followed. Clients choose their language ids by it. */
export const JUDGE0_VERSION = '1.13.1';

const LIMIT_SETTINGS = {
  cpu_time_limit: { limit: 'cpuMs', unit: 1000, usual: 5 },
  wall_time_limit: { limit: 'timeoutMs', unit: 1000, usual: 10 },
  memory_limit: { limit: 'memoryBytes', unit: KIB, usual: 128_000 },
  stack_limit: { limit: 'stackBytes', unit: KIB, usual: 64_000 },
  max_processes_and_or_threads: { limit: 'processes', unit: 1, usual: 60 },
  max_file_size: { limit: 'fileBytes', unit: KIB, usual: 1024 },
} as const;

/** Unless the client sets it, the clock must not end a right program that shares a core with five others. */
const WALL_TIMES_CPU = 6;

export type LimitSetting = keyof typeof LIMIT_SETTINGS;
export type LimitSettings = Record<LimitSetting, number>;

export const LIMIT_SETTING_NAMES = Object.keys(LIMIT_SETTINGS) as LimitSetting[];

type Ceilings = Partial<Limits>;

export function maximumOf(name: LimitSetting, ceilings: Ceilings): number {
  const { limit, unit } = LIMIT_SETTINGS[name];
  // One core cannot use more CPU time than wall-clock time, nor a stack be larger than the memory.
  const related = limit === 'cpuMs' ? ceilings.timeoutMs : limit === 'stackBytes' ? ceilings.memoryBytes : undefined;
  const most = Math.min(ceilings[limit] ?? LIMIT_RANGES[limit].max, related ?? Infinity) / unit;
  return unit === KIB ? Math.floor(most) : most;
}

export function withDefaults(asked: Partial<LimitSettings>, ceilings: Ceilings): LimitSettings {
  const cpu = asked.cpu_time_limit ?? LIMIT_SETTINGS.cpu_time_limit.usual;
  // The ceiling is for the whole job, so the compiler needs its part too. But with less than
  // twice its CPU time, a program that a busy worker slows could not be told from a slow one.
  const most = Math.max(maximumOf('wall_time_limit', ceilings) / 2, 2 * cpu);
  const wall = Math.min(Math.ceil(WALL_TIMES_CPU * cpu), most);
  const usual = (name: LimitSetting): number =>
    Math.max(LIMIT_SETTINGS[name].usual, name === 'wall_time_limit' ? wall : 0);
  const chosen = LIMIT_SETTING_NAMES.map((name) => [
    name,
    asked[name] ?? Math.min(usual(name), maximumOf(name, ceilings)),
  ]);
  return Object.fromEntries(chosen);
}

/** A value below the least that a sandbox takes is raised to that. */
export function limitsOf(settings: LimitSettings): Partial<Limits> {
  return Object.fromEntries(
    LIMIT_SETTING_NAMES.map((name) => {
      const { limit, unit } = LIMIT_SETTINGS[name];
      return [limit, Math.max(Math.round(settings[name] * unit), LIMIT_RANGES[limit].min)];
    }),
  );
}

/** Judge0's Python SDK needs every one of these fields. */
export function configInfo(
  languages: Language[],
  maxQueueSize: number,
  callbacks: { attempts: number; timeoutMs: number },
): object {
  const ceilings = languages[0]?.ceilings ?? DEFAULT_CEILINGS;
  return {
    ...withDefaults({}, ceilings),
    ...Object.fromEntries(LIMIT_SETTING_NAMES.map((name) => [`max_${name}`, maximumOf(name, ceilings)])),
    ...{ cpu_extra_time: 0, max_cpu_extra_time: maximumOf('cpu_time_limit', ceilings) },
    ...{ number_of_runs: 1, max_number_of_runs: JUDGE0_BOUNDS.runs, redirect_stderr_to_stdout: false },
    ...{ enable_network: false, allow_enable_network: true },
    ...{ enable_per_process_and_thread_time_limit: false, allow_enable_per_process_and_thread_time_limit: false },
    ...{ enable_per_process_and_thread_memory_limit: false, allow_enable_per_process_and_thread_memory_limit: false },
    ...{ enable_wait_result: true, enable_command_line_arguments: true, enable_compiler_options: true },
    allowed_languages_for_compile_options: languages.filter(takesOptions).map(({ title }) => title),
    ...{ enable_batched_submissions: true, max_submission_batch_size: JUDGE0_BOUNDS.batch },
    ...{ enable_additional_files: true, max_extract_size: JUDGE0_BOUNDS.zipBytes / KIB },
    ...{
      enable_callbacks: true,
      callbacks_max_tries: callbacks.attempts,
      callbacks_timeout: callbacks.timeoutMs / 1000,
    },
    ...{ enable_submission_delete: false, maintenance_mode: false, use_docs_as_homepage: false },
    ...{ submission_cache_duration: 0, max_queue_size: maxQueueSize },
  };
}
