import { messageOf } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { type OpenSession, SessionNetwork } from '@execfleet/sandbox';
import type { SessionFacts } from '@execfleet/store';
import type { AllowedJob, WorkerContext } from '../context.ts';
import type { RunningJob } from '../jobs/running-job.ts';
import { type OpenedWith, Session } from './session.ts';

/** Offers a session to its jobs from `onOpen` until `end`, which resolves once they all have their results. */
export function holdSession(
  { id: worker, store, sessions, draining, log }: WorkerContext,
  { job, claims, plan, rules }: AllowedJob,
  attempt: RunningJob,
  opened: Pick<OpenedWith, 'sandbox' | 'secretEnv' | 'toMask'>,
): { network: SessionNetwork; onOpen(open: OpenSession): void; end(): Promise<void> } {
  const network = new SessionNetwork(job.openSession?.network);
  let session: Session | undefined;
  const drain = (): void => session?.drain();

  async function announce(facts: SessionFacts): Promise<void> {
    const tell = () =>
      session?.isOpen === false ? Promise.resolve() : store.announceSession(attempt, { ...facts, worker });
    await throughOutages(tell, 'its clients cannot see that it is open').catch((error: unknown) =>
      log.warn({ jobId: attempt.jobId, reason: messageOf(error) }, 'could not announce a session'),
    );
  }

  return {
    network,
    onOpen(open) {
      if (plan.kind !== 'openSession') return;
      const grant = { job, claims, plan, policy: rules.policy, openedAt: performance.now() };
      session = new Session({ ...opened, attempt, grant, open, network, announce });
      sessions.opened(attempt.jobId, session);
      if (draining.aborted) drain();
      draining.addEventListener('abort', drain);
    },
    async end() {
      draining.removeEventListener('abort', drain);
      const ending = session?.end();
      // Wakes its jobs that wait for memory.
      sessions.buffers.emit('change');
      await ending;
    },
  };
}
