import type { Outcome } from '@execfleet/protocol';

/** The groups of finished jobs in a tag's index. These numbers are stored, and must stay below 32. See tags.lua. */
export const TAG_GROUPS = {
  ok: 1,
  exited: 2,
  signaled: 3,
  timed_out: 4,
  cpu_limit: 5,
  memory_limit: 6,
  disk_limit: 7,
  output_limit: 8,
  cancelled: 9,
  denied: 10,
  expired: 11,
  worker_lost: 12,
  failed: 13,
} satisfies Record<Outcome | 'ok', number>;

export function outcomeOfGroup(name: string): string {
  return name === 'ok' ? 'exited' : name;
}
