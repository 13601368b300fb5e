// Where a job stands, as one word: its state until it ends, and then its outcome, with `exited` split in two.
import type { JobSummary, Outcome } from '@execfleet/protocol';
import type { Query } from './route.ts';

export type Tone = 'accent' | 'good' | 'warn' | 'bad' | 'other' | 'quiet';
type Standing = 'waiting' | 'running' | 'ok' | Outcome;

const ALL: Record<Standing, [label: string, tone: Tone]> = {
  waiting: ['waiting', 'quiet'],
  running: ['running', 'accent'],
  ok: ['ok', 'good'],
  exited: ['exit error', 'warn'],
  signaled: ['signaled', 'warn'],
  timed_out: ['timed out', 'warn'],
  cpu_limit: ['CPU limit', 'warn'],
  memory_limit: ['memory limit', 'warn'],
  disk_limit: ['disk limit', 'warn'],
  denied: ['denied', 'other'],
  cancelled: ['cancelled', 'quiet'],
  expired: ['expired', 'quiet'],
  worker_lost: ['worker lost', 'bad'],
  failed: ['failed', 'bad'],
};

export const STANDINGS = Object.keys(ALL);

export function standingOf({ state = 'finished', outcome, ok }: Partial<JobSummary>): string {
  return state !== 'finished' ? state : ok ? 'ok' : (outcome ?? 'unknown');
}

export function lookOf(standing: string): { label: string; tone: Tone } {
  const [label, tone] = Object.hasOwn(ALL, standing) ? ALL[standing as Standing] : [standing, 'quiet' as const];
  return { label, tone };
}

export function filterFor(standing: string): Query {
  if (standing === 'waiting' || standing === 'running') return { state: standing };
  if (standing === 'ok') return { ok: 'true' };
  return { outcome: standing, ok: standing === 'exited' ? 'false' : undefined };
}
