// A job's badge shows its state until it ends, and then its outcome. `exited` is split into `ok` and `exited`.
import type { JobSummary, Outcome } from '@execfleet/protocol';
import type { Query } from './frame/route.ts';

export type Tone = 'accent' | 'good' | 'warn' | 'bad' | 'other' | 'quiet';
type JobBadgeKind = 'waiting' | 'running' | 'ok' | Outcome;

const ALL: Record<JobBadgeKind, [label: string, tone: Tone]> = {
  waiting: ['waiting', 'quiet'],
  running: ['running', 'accent'],
  ok: ['ok', 'good'],
  exited: ['exit error', 'warn'],
  signaled: ['signaled', 'warn'],
  timed_out: ['timed out', 'warn'],
  cpu_limit: ['CPU limit', 'warn'],
  memory_limit: ['memory limit', 'warn'],
  disk_limit: ['disk limit', 'warn'],
  output_limit: ['output limit', 'warn'],
  denied: ['denied', 'other'],
  cancelled: ['cancelled', 'quiet'],
  expired: ['expired', 'quiet'],
  worker_lost: ['worker lost', 'bad'],
  failed: ['failed', 'bad'],
};

export const BADGE_KINDS = Object.keys(ALL);

/** A filter for every ending but `ok`. */
export const NOT_OK = 'not_ok';

export function badgeKindOf({ state = 'finished', outcome, ok }: Partial<JobSummary>): string {
  return state !== 'finished' ? state : ok ? 'ok' : (outcome ?? 'unknown');
}

export function badgeStyleOf(badgeKind: string): { label: string; tone: Tone } {
  const [label, tone] = Object.hasOwn(ALL, badgeKind) ? ALL[badgeKind as JobBadgeKind] : [badgeKind, 'quiet' as const];
  return { label, tone };
}

export function filterFor(badgeKind: string): Query {
  if (badgeKind === 'waiting' || badgeKind === 'running') return { state: badgeKind };
  if (badgeKind === 'ok' || badgeKind === NOT_OK) return { ok: String(badgeKind === 'ok') };
  return { outcome: badgeKind, ok: badgeKind === 'exited' ? 'false' : undefined };
}
