import {
  type AskedLimits,
  DEFAULT_LIMITS,
  DEFAULT_STACK_BYTES,
  ExecfleetError,
  LIMIT_NAMES,
  type LimitName,
  type Limits,
} from '@execfleet/protocol';

export function checkCeilings(asked: AskedLimits, ceilings: Partial<Limits>, owner: 'token' | 'policy'): void {
  for (const name of LIMIT_NAMES) {
    const [value, ceiling] = [asked[name], ceilings[name]];
    if (typeof value !== 'number' || ceiling === undefined || value <= ceiling) continue;
    throw new ExecfleetError(
      'permission_denied',
      `limits.${name} is ${value}, above the ${owner}'s ceiling of ${ceiling}; ask for no more than that`,
      { field: `limits.${name}` },
    );
  }
}

/** Fills in what the job left out. A default above a ceiling becomes that ceiling. */
export function chooseLimits(asked: AskedLimits, defaults: Partial<Limits>, ceilings: Partial<Limits>[]): Limits {
  function choose(name: LimitName, builtIn: number): number {
    const value = asked[name];
    const highest = Math.min(...ceilings.map((ceiling) => ceiling[name] ?? Infinity));
    if (typeof value === 'number') return value;
    return value === 'max' ? highest : Math.min(defaults[name] ?? builtIn, highest, value?.atMost ?? Infinity);
  }

  const plain = { ...DEFAULT_LIMITS };
  const limitsStack = [asked, defaults, ...ceilings].some(({ stackBytes }) => stackBytes !== undefined);
  for (const name of LIMIT_NAMES) {
    if (name === 'cpuMs' || name === 'scratchBytes' || (name === 'stackBytes' && !limitsStack)) continue;
    plain[name] = choose(name, DEFAULT_LIMITS[name] ?? DEFAULT_STACK_BYTES);
  }
  return {
    ...plain,
    cpuMs: choose('cpuMs', Math.ceil(plain.timeoutMs * plain.cpus)),
    // Scratch files count as memory. At half, a full directory is an error that the job sees, not a kill.
    scratchBytes: choose('scratchBytes', Math.floor(plain.memoryBytes / 2)),
  };
}
