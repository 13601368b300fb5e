import type { AuditEvent } from '@execfleet/protocol';
import { commandLineOf } from '@execfleet/protocol/command-line';
import { duration, visible } from './format.ts';
import { badgeKindOf, badgeStyleOf, type Tone } from './job-badge.ts';

const LONGEST = 300;

/** Anyone who can write to Redis can add an event, so nothing about its payload is taken for granted. */
export function detailOf({ kind, payload }: AuditEvent): string {
  const text = (value: unknown): string =>
    typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  const { args, error, usage, steps } = payload as Record<string, Record<string, unknown> | null | undefined>;
  const parts: Record<string, () => unknown[]> = {
    'tool.call.dispatched': () => [Array.isArray(args?.argv) && commandLineOf(text(args.kind), args.argv.map(text))],
    'tool.call.denied': () => [error?.code, error?.message],
    'job.finished': () => [
      payload.outcome === 'exited' ? `exit ${text(payload.exitCode)}` : badgeStyleOf(text(payload.outcome)).label,
      steps && `${text(steps.ok)} of ${text(steps.count)} steps ok`,
      payload.errorCode,
      payload.signal,
      typeof usage?.wallMs === 'number' && usage.wallMs > 0 && duration(usage.wallMs),
    ],
  };
  const { method, host, port, by, outcome, code, worker, workspace, problem, reason, secrets, delayMs } = payload;
  const others = [
    method,
    host && `${text(host)}:${text(port)}`,
    Array.isArray(secrets) && `with the secret ${secrets.map(text).join(' and ')}`,
    by && `by ${text(by)}`,
    outcome,
    code,
    worker,
    workspace,
    problem,
    reason,
    typeof delayMs === 'number' && `delayed for ${duration(delayMs)}`,
  ];
  const chosen = Object.hasOwn(parts, kind) ? parts[kind]?.() : others;
  return visible(
    (chosen ?? []).map(text).filter(Boolean).join(' · ').slice(0, LONGEST).toWellFormed().replaceAll('\n', ' ↵ '),
  );
}

export function toneOf({ kind, payload }: AuditEvent): Tone {
  const steps: Record<string, unknown> = Object(payload.steps);
  if (kind === 'job.finished')
    return badgeStyleOf(
      badgeKindOf({
        outcome: typeof payload.outcome === 'string' ? payload.outcome : null,
        ok: payload.exitCode === 0 && !payload.errorCode && steps.ok === steps.count,
      }),
    ).tone;
  if (/^audit\.|\.(lost|corrupt)$/.test(kind)) return 'bad';
  if (/\.(denied|refused|revoked)$/.test(kind)) return 'other';
  return kind === 'tool.call.dispatched' ? 'accent' : 'quiet';
}
