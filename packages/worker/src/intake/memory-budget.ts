import type { Policy } from '@execfleet/policy';
import { DEFAULT_LIMITS, LIMIT_RANGES, MIB, SUBJECT_SHARE } from '@execfleet/protocol';
import { ownMemoryBytes } from '@execfleet/sandbox';

const WORKERS_OWN_BYTES = 256 * MIB;
const SESSIONS_SHARE = 3 / 4;

export function defaultBudget(): number {
  const available = ownMemoryBytes();
  return Math.floor(Math.max(available - WORKERS_OWN_BYTES, available / 2) / MIB) * MIB;
}

export function defaultMemoryOf({ defaults, ceilings }: Policy): number {
  return Math.min(defaults.memoryBytes ?? DEFAULT_LIMITS.memoryBytes, ceilings.memoryBytes);
}

/** A default gives way to the budget as it does to a ceiling, or a small worker could run no ordinary job. */
export function withinBudget(policy: Policy, budgetBytes: number): Policy {
  const fitted = {
    ...policy,
    defaults: { ...policy.defaults, memoryBytes: Math.min(defaultMemoryOf(policy), budgetBytes) },
  };
  const { defaults } = policy.sessions;
  const share = Math.max(sessionShareOf(fitted, budgetBytes), LIMIT_RANGES.memoryBytes.min);
  const memoryBytes = Math.min(defaults.memoryBytes ?? DEFAULT_LIMITS.memoryBytes, share);
  return { ...fitted, sessions: { ...policy.sessions, defaults: { ...defaults, memoryBytes } } };
}

/** What a worker's sessions may have together. The rest is always there for plain jobs, and holds at least one. */
export function sessionShareOf(policy: Policy, budgetBytes: number): number {
  return Math.floor(Math.min(budgetBytes * SESSIONS_SHARE, budgetBytes - defaultMemoryOf(policy)));
}

/** One session must leave room for other subjects', unless it has no more than the default. */
export function largestSessionOf(policy: Policy, budgetBytes: number): number {
  const share = sessionShareOf(policy, budgetBytes);
  return Math.min(share, Math.max(Math.floor(share * SUBJECT_SHARE), policy.sessions.defaults.memoryBytes ?? 0));
}
