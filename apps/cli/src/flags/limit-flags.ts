import { duration, LIMIT_RANGES, type LimitName, type Limits, limitsSchema, parseOrThrow } from '@execfleet/protocol';
import { flagFor } from './settings.ts';

const LIMIT_FLAGS = {
  timeout: 'timeoutMs',
  grace: 'graceMs',
  cpuTime: 'cpuMs',
  memory: 'memoryBytes',
  cpus: 'cpus',
  processes: 'processes',
  fileSize: 'fileBytes',
  openFiles: 'openFiles',
  output: 'outputBytes',
  scratch: 'scratchBytes',
  stack: 'stackBytes',
} satisfies Record<string, LimitName>;

export type LimitFlags = { [Flag in keyof typeof LIMIT_FLAGS]?: string };

// On a command line a bare time is in seconds, as it is for timeout(1).
const SCHEMAS = {
  ...limitsSchema.shape,
  timeoutMs: duration(LIMIT_RANGES.timeoutMs, 's'),
  graceMs: duration(LIMIT_RANGES.graceMs, 's'),
  cpuMs: duration(LIMIT_RANGES.cpuMs, 's'),
};

/** Undefined for a limit that only a newer worker knows. */
export function flagForLimit(limit: string): string | undefined {
  const flag = Object.entries(LIMIT_FLAGS).find(([, name]) => name === limit)?.[0];
  return flag && flagFor(flag);
}

export function limitsFrom(flags: LimitFlags): Partial<Limits> | undefined {
  const limits: Partial<Limits> = {};
  for (const [flag, name] of Object.entries(LIMIT_FLAGS)) {
    const written = flags[flag as keyof LimitFlags];
    if (written !== undefined) limits[name] = parseOrThrow(SCHEMAS[name], written, flagFor(flag));
  }
  return Object.keys(limits).length > 0 ? limits : undefined;
}
