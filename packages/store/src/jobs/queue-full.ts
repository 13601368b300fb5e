import { ExecfleetError, formatBytes, quote } from '@execfleet/protocol';
import { z } from 'zod';

/** What a job can find full. */
export const scopeSchema = z.enum([
  'perSubject',
  'perNamespace',
  'bytes',
  'maxmemory',
  'share',
  'shareOfMemory',
  'notary',
  'workspaces',
  'sessions',
  'session',
  'cpuQuota',
]);

interface Refusal {
  scope: z.infer<typeof scopeSchema>;
  /** For `cpuQuota`, the time at which the next period begins. */
  bound: number;
  subject: string;
  /** Finishing and sealing what is there would not make room. */
  isPermanent: boolean;
  /** The size of the audit events that no notary is sealing. */
  unsealedBytes: number;
  /** The policy sets the bound under `subjects`. */
  isOwnBound: boolean;
}

export function queueFull({ scope, bound, subject, isPermanent, unsealedBytes, isOwnBound }: Refusal): ExecfleetError {
  if (scope === 'cpuQuota') {
    const message = `${quote(subject)} has used up its CPU quota; try again from ${new Date(bound).toISOString()}, or raise its cpu_quota in the policy`;
    return new ExecfleetError('queue_full', message, { lasting: true });
  }
  const setting = (common: string, own: string): string => (isOwnBound ? `its ${own} under subjects` : common);
  const depth = (who: string, key: string): string =>
    `${who} may have ${bound} jobs waiting, and has no room; try again later, add workers, or raise ${key} in the policy`;
  const remedy = isPermanent ? 'raise' : 'try again later, or raise';
  const share = `the job does not fit in the ${formatBytes(bound)} that is the share of ${quote(subject)} for unfinished jobs and the records of finished ones`;
  const notary = `no notary is sealing the audit trail, so ${formatBytes(unsealedBytes)} of events cannot leave Redis; start \`execfleet notary\`, or see with \`execfleet status\` why it has stopped`;
  const messages = {
    notary: `there is no room for the job, because ${notary}`,
    perSubject: depth(quote(subject), setting('queue.max_waiting_per_subject', 'max_waiting')),
    perNamespace: depth('the namespace', 'queue.max_waiting'),
    bytes: `the job does not fit in the ${formatBytes(bound)} that the namespace has for inputs, results and unsealed audit events; ${remedy} queue.max_bytes in the policy`,
    maxmemory: `Redis is too near its maxmemory of ${formatBytes(bound)} to take the job; ${remedy} maxmemory`,
    share: `${share}; ${remedy} queue.max_bytes in the policy`,
    shareOfMemory: `${share}; ${remedy} Redis's maxmemory`,
    sessions: `${quote(subject)} may have ${bound} sessions; close one, or raise ${setting('sessions.max_per_subject', 'max_sessions')} in the policy`,
    session: `a session may have ${bound} jobs at once; try again when one has ended`,
    workspaces: `${quote(subject)} may keep ${bound} workspaces; delete one, or raise ${setting('workspaces.max_per_subject', 'max_workspaces')} in the policy`,
  };
  const isNotaryAside = unsealedBytes > 0 && scope !== 'notary';
  const message = isNotaryAside ? `${messages[scope]}. Also, ${notary}` : messages[scope];
  return new ExecfleetError('queue_full', message, isPermanent ? { lasting: true } : {});
}
