import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Claims, ExecfleetError, type Job } from '@execfleet/protocol';
import { EVENT_LOOP_STEPS } from '../guard/budget.ts';
import { analyzeScript } from '../guard/guard.ts';
import { ScriptQueue } from '../guard/process/script-queue.ts';
import type { Policy } from '../policy/policy.ts';
import { authorize, type Verdict } from './authorize.ts';
import type { Venue } from './sessions.ts';
import type { ScriptCheck } from './steps-plan.ts';

/** Like `authorize`, but analyzes costly scripts in a child process. Close it after use. */
export class Authorizer {
  readonly #scripts = new ScriptQueue();

  /**
   * A costly script waits for its turn. If `isWanted` then returns false, the script is skipped and there is no
   * verdict.
   */
  authorize(job: Job, claims: Claims, policy: Policy, resolver: Venue): Promise<Verdict>;
  authorize(
    job: Job,
    claims: Claims,
    policy: Policy,
    resolver: Venue,
    isWanted: () => Promise<boolean>,
  ): Promise<Verdict | undefined>;
  async authorize(
    job: Job,
    claims: Claims,
    policy: Policy,
    resolver: Venue,
    isWanted = async () => true,
  ): Promise<Verdict | undefined> {
    // Scripts are checked outside `authorize`, which would turn a failure of the guard's process into a denial.
    const scripts: Parameters<ScriptCheck>[] = [];
    const verdict = await authorize(job, claims, policy, resolver, (...found) => scripts.push(found));

    // The guard's refusal takes precedence over any that `authorize` found after it reached the script.
    for (const [at, [script, place = (error: ExecfleetError) => error]] of scripts.entries()) {
      if (at > 0) await nextTurn();
      const quick = analyzeScript(script, policy, EVENT_LOOP_STEPS);
      if (quick === 'allowed') continue;
      const error =
        quick === 'over-budget' ? await this.#scripts.analyze(claims.sub, script, policy, isWanted) : quick.toJSON();
      if (error === undefined) return undefined;
      if (!error) continue;
      const { code, message, ...details } = error;
      return { allowed: false, error: place(new ExecfleetError(code, message, details)).toJSON() };
    }
    return verdict;
  }

  close(): Promise<void> {
    return this.#scripts.close();
  }
}
