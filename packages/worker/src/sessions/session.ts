import { type SessionGrant, sharedCapabilitiesOf, sharedLimitsOf, shellFor, type Venue } from '@execfleet/policy';
import type { SessionTimes } from '@execfleet/protocol';
import type { OpenSession, Sandbox, SessionNetwork } from '@execfleet/sandbox';
import type { SessionFacts } from '@execfleet/store';
import type { RunningJob, StopReason } from '../jobs/running-job.ts';
import { PythonContexts } from './python-context.ts';
import { ShellContexts } from './shell-contexts.ts';

export interface OpenedWith {
  attempt: RunningJob;
  grant: SessionGrant;
  sandbox: Sandbox;
  open: OpenSession;
  network: SessionNetwork;
  /** The variables that hold its secrets, and every value to mask. Both are as they were when it opened. */
  secretEnv: Record<string, string>;
  toMask: string[];
  /** Tells clients. It must not reject. */
  announce(facts: SessionFacts): Promise<void>;
}

/** One open session on this worker: what its jobs need of it, and the clocks that end it. */
export class Session {
  readonly opened: OpenedWith;
  readonly venue: Venue;
  readonly shells: ShellContexts;
  readonly pythons: PythonContexts;
  readonly #jobs = new Set<Promise<unknown>>();
  #lastInTurn: Promise<unknown> = Promise.resolve();
  #idleMs: number;
  #expiresAt = 0;
  #idle: NodeJS.Timeout | undefined;
  #lifetime: NodeJS.Timeout | undefined;
  #isDraining = false;
  #hasEnded = false;

  constructor(opened: OpenedWith) {
    this.opened = opened;
    this.venue = { ...opened.open.resolverOver(opened.sandbox), session: opened.grant };
    this.shells = new ShellContexts(opened.open, opened.toMask);
    this.pythons = new PythonContexts(opened.grant.job);
    this.#idleMs = opened.grant.plan.idleMs;
    void this.extend(opened.grant.plan);
  }

  /** False once it is being stopped, when no more jobs may start in it. */
  get isOpen(): boolean {
    return !this.#hasEnded && !this.opened.attempt.stop.signal.aborted;
  }

  /** The session is not idle until `job` has settled. */
  async busyWith(job: () => Promise<void>): Promise<void> {
    clearTimeout(this.#idle);
    const running = job();
    this.#jobs.add(running);
    await running.finally(() => {
      this.#jobs.delete(running);
      this.#startIdling();
    });
  }

  /** For the writes and snapshots of its workspace, which have sandboxes of their own and so are not paused with it. */
  inTurn<Value>(work: () => Promise<Value>): Promise<Value> {
    const turn = this.#lastInTurn.then(work);
    this.#lastInTurn = turn.catch(() => {}).then(() => {});
    return turn;
  }

  /** A lifetime counts from now. The caller has checked both against the policy. */
  extend({ idleMs, lifetimeMs }: SessionTimes): Promise<void> {
    this.#idleMs = idleMs ?? this.#idleMs;
    if (lifetimeMs !== undefined && this.isOpen) {
      clearTimeout(this.#lifetime);
      this.#lifetime = setTimeout(() => this.#stop('lifetime'), lifetimeMs);
      this.#expiresAt = Date.now() + lifetimeMs;
    }
    this.#startIdling();
    return this.opened.announce(this.#facts());
  }

  /** The worker is stopping, so the session ends as soon as it has no job. */
  drain(): void {
    this.#isDraining = true;
    this.#startIdling();
  }

  /** Call this once its sandbox has gone. Resolves when its last job has its result. */
  async end(): Promise<void> {
    this.#hasEnded = true;
    clearTimeout(this.#idle);
    clearTimeout(this.#lifetime);
    await Promise.allSettled(this.#jobs);
  }

  #startIdling(): void {
    clearTimeout(this.#idle);
    if (this.#jobs.size > 0 || !this.isOpen) return;
    if (this.#isDraining) this.#stop('shutdown');
    else this.#idle = setTimeout(() => this.#stop('idle'), this.#idleMs);
  }

  #stop(reason: StopReason): void {
    this.opened.attempt.stop.abort(reason);
  }

  #facts(): SessionFacts {
    const { attempt, grant } = this.opened;
    const { job, plan, policy } = grant;
    return {
      ...{ image: plan.image?.name, workspace: job.workspace, metadata: job.metadata, idleMs: this.#idleMs },
      shell: shellFor(job, policy),
      limits: sharedLimitsOf(grant),
      capabilities: sharedCapabilitiesOf(grant),
      openedAt: new Date(attempt.startedAt).toISOString(),
      expiresAt: new Date(this.#expiresAt).toISOString(),
    };
  }
}
