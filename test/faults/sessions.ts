// The sessions of a fault run. Each has a process that tries to stay, and whose lock tells whether it is alive.
import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { connect, type Result } from 'execfleet';
import { onTestFinished } from 'vitest';
import type { Fleet } from './fleet.ts';
import { persistently } from './jobs.mjs';

export interface SessionEvidence {
  result: Result;
  wasAlive: boolean;
  isAliveAfter: boolean;
  /** Of a job that was submitted once the session had its result. */
  later: Result;
}

export async function sessionsOn(fleet: Fleet) {
  const client = await connect({ ...fleet.waysToStore.direct, token: await fleet.tokenFor('keeper') });
  onTestFinished(() => client.close());
  const run = (job: object, idempotencyKey = randomUUID()) =>
    persistently(async () => (await client.submit({ ...job, idempotencyKey })).result());
  const evidence: SessionEvidence[] = [];

  /** Resolves once the worker has a session with such a process, to a function that waits for that session's end. */
  async function openOn(worker: number): Promise<() => Promise<void>> {
    const request = { openSession: {}, requires: { index: String(worker) }, idempotencyKey: randomUUID() };
    const { id, result } = await persistently(() => client.submit(request));
    const lock = `${fleet.directory}/session-${id}`;
    const isAlive = () => spawnSync('flock', ['--nonblock', '--conflict-exit-code', '9', lock, 'true']).status === 9;
    const stay = `trap '' TERM HUP; exec 9>${lock}; flock 9; setsid sleep 900 >/dev/null 2>&1 &`;
    await run({ session: id, argv: ['sh', '-c', stay] });
    const wasAlive = isAlive();
    const ended = persistently(() => result()).then(async (ending) => {
      const isAliveAfter = isAlive();
      evidence.push({ result: ending, wasAlive, isAliveAfter, later: await run({ session: id, argv: ['true'] }) });
    });
    if (wasAlive) return () => ended;
    // Another fault got to it first.
    await persistently(() => client.session(id).close());
    await ended;
    return openOn(worker);
  }
  return { openOn, evidence };
}

export function* ofSessions({ sessions }: { sessions: SessionEvidence[] }) {
  for (const { result, isAliveAfter, later } of sessions) {
    if (isAliveAfter) yield `outlived: a process of the session ${result.id} was alive after its result`;
    if (result.attempt > 1) yield `no second run: the session ${result.id} was opened ${result.attempt} times`;
    if (later.error?.code !== 'session_lost' || later.attempt > 0)
      yield `truthful: a job of the ended session ${result.id} is ${later.outcome}`;
  }
}
