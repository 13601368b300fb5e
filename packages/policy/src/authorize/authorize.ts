import {
  allowsAnyHost,
  CAPABILITIES,
  type Capability,
  type Claims,
  checkDestination,
  checkRequest,
  destinationOf,
  ExecfleetError,
  type Job,
  type JobError,
  type JobPlan,
  jobErrorFrom,
  type Limits,
  type Mount,
  type SessionPlan,
  takesInput,
  targetOf,
} from '@execfleet/protocol';
import { checkCallback } from '../callbacks/callback-rules.ts';
import { EVENT_LOOP_STEPS } from '../guard/budget.ts';
import { analyzeScript, type ShellJob, tooCostly } from '../guard/guard.ts';
import type { Policy } from '../policy/policy.ts';
import { checkCeilings, chooseLimits } from './choose-limits.ts';
import { commandPlan, sandboxAccess } from './command-plan.ts';
import { egressCapabilities, egressRulesFor } from './egress.ts';
import { filePlan } from './file-plan.ts';
import { imagePlan } from './images.ts';
import { mountsFor } from './mounts.ts';
import { checkPolicySecrets } from './secrets.ts';
import {
  checkHome,
  checkStillAllowed,
  enterSession,
  limitsInSession,
  type SessionGrant,
  sessionLimits,
  sessionTimes,
  type Venue,
} from './sessions.ts';
import { type ScriptCheck, stepsPlan } from './steps-plan.ts';
import { checkAgainstToken } from './token-rules.ts';

export type Verdict = { allowed: true; plan: JobPlan } | { allowed: false; error: JobError };

/**
 * Decides whether a job with a verified token may run. It does no I/O itself: all it knows of the host comes from
 * `resolver`. By default it refuses a script that is too costly to analyze on the event loop. An `Authorizer` can
 * analyze such scripts.
 */
export async function authorize(
  job: Job,
  claims: Claims,
  policy: Policy,
  resolver: Venue,
  checkScript: ScriptCheck = (script) => checkOnEventLoop(script, policy),
): Promise<Verdict> {
  try {
    return { allowed: true, plan: await planFor(job, claims, policy, resolver, checkScript) };
  } catch (error) {
    return { allowed: false, error: jobErrorFrom(error) };
  }
}

function checkOnEventLoop(script: ShellJob, policy: Policy): void {
  const verdict = analyzeScript(script, policy, EVENT_LOOP_STEPS);
  const refusal = verdict === 'over-budget' ? tooCostly(script, policy, 'an event loop can spare') : verdict;
  if (refusal !== 'allowed') throw refusal;
}

async function planFor(
  written: Job,
  token: Claims,
  policy: Policy,
  venue: Venue,
  checkScript: ScriptCheck,
): Promise<JobPlan> {
  const session = written.session === undefined ? undefined : requireSession(venue, policy);
  const [job, claims] = session ? enterSession(written, token, session) : [written, token];
  const required = checkAgainstToken(job, claims);
  const limits = limitsFor(job, claims, policy, venue, session);
  checkPolicySecrets(job, policy);
  const egress = egressRulesFor(claims, policy, job.secrets);
  if (job.callback) checkCallback(job.callback, token, policy);

  async function byKind(): Promise<JobPlan> {
    const bare = { subject: claims.sub, limits, capabilities: [], requiredCapabilities: [] };
    if (job.http) return { ...bare, kind: 'http', request: job.http, egress };
    if (job.openSession) return sessionPlan(job, claims, policy, venue, limits);
    if (job.steps) return stepsPlan(job, job.steps, { claims, policy, venue, checkScript });
    const mounts = session?.plan.mounts ?? mountsOf(job, claims, policy, venue);
    // In a session the kernel decides what may be written, since any path may be a link by then.
    const { stdin, files: sent, directories } = job;
    const files = session
      ? { stdin, files: sent, directories, quotaBytes: session.plan.quotaBytes }
      : filePlan(job, mounts, limits, policy);
    if (session && job.operation?.kind === 'extend') {
      const mostMs = Math.min(
        session.plan.limits.timeoutMs,
        policy.sessions.maxLifetimeMs,
        claims.limits?.timeoutMs ?? Infinity,
      );
      sessionTimes(job.operation, policy, mostMs - (performance.now() - session.openedAt));
    }
    if (job.operation) return { ...bare, ...files, kind: 'operation', operation: job.operation, mounts };
    const { image, isRoot } = session?.plan ?? imagePlan(job, claims, policy, venue.host, mounts);
    const granted = {
      mounts,
      limits,
      egress: session ? session.plan.egress : allowsAnyHost(egress) ? egress : undefined,
    };
    const command = await commandPlan(job, claims, policy, venue, granted, checkScript);
    return { ...bare, ...command, ...files, ...(image && { image, isRoot }) };
  }
  const plan = await byKind();
  for (const { url } of job.http ? [job.http] : (job.requests ?? []))
    checkDestination(session?.plan.egress ?? egress, destinationOf(new URL(url)));
  if (job.http) checkRequest(egress, job.http.method, targetOf(new URL(job.http.url)));

  required.push(...plan.requiredCapabilities);
  const granted = [...required, ...plan.capabilities, ...(plan.egress ? egressCapabilities(claims) : [])];
  if (session?.plan.isRoot && job.user === 'job' && plan.kind !== 'http') plan.dropsRoot = true;
  return { ...plan, output: job.output, capabilities: inOrder(granted), requiredCapabilities: inOrder(required) };
}

function requireSession(venue: Venue, policy: Policy): SessionGrant {
  const { session } = venue;
  if (!session) {
    const message = 'a job in a session can be judged only by the worker that holds the session';
    throw new ExecfleetError('invalid_args', message, { field: 'session' });
  }
  if (session.policy.sha256 === policy.sha256) return session;
  const { job, claims, plan } = session;
  checkPolicySecrets(job, policy);
  checkStillAllowed(
    session,
    sessionPlan({ ...job, image: plan.image?.name, openSession: {} }, claims, policy, venue, plan.limits),
  );
  return session;
}

function limitsFor(job: Job, claims: Claims, policy: Policy, venue: Venue, session: SessionGrant | undefined): Limits {
  if (job.openSession) return sessionLimits(job, claims, policy, venue);
  // Someone is at the other end of live input, and a job's usual timeout would cut them off.
  const asked = takesInput(job)
    ? { ...job.limits, timeoutMs: job.limits?.timeoutMs ?? ('max' as const) }
    : (job.limits ?? {});
  if (session) return limitsInSession(asked, claims, policy, session);
  checkCeilings(asked, policy.ceilings, 'policy');
  return chooseLimits(asked, policy.defaults, [policy.ceilings, claims.limits ?? {}]);
}

function mountsOf({ workspace, persist }: Job, claims: Claims, policy: Policy, { host }: Venue): Mount[] {
  return mountsFor(claims, policy, host, workspace === undefined ? undefined : (persist ?? 'workspace'));
}

function sessionPlan(job: Job, claims: Claims, policy: Policy, venue: Venue, limits: Limits): SessionPlan {
  const [mounts, egress] = [mountsOf(job, claims, policy, venue), egressRulesFor(claims, policy, job.secrets)];
  const { home } = job.openSession ?? {};
  if (home) checkHome(home, mounts, policy);
  return {
    ...{ kind: 'openSession', isSession: true, home, subject: claims.sub, limits, mounts, requiredCapabilities: [] },
    ...sessionTimes(job.openSession ?? {}, policy, limits.timeoutMs),
    ...filePlan(job, mounts, limits, policy),
    // A session on the host's /usr stays there, even if the policy has been given a default image since.
    ...(!(venue.session && !venue.host.image) && imagePlan(job, claims, policy, venue.host, mounts)),
    ...sandboxAccess(mounts, claims, policy, venue.host, job.user === 'root'),
    egress: allowsAnyHost(egress) ? egress : undefined,
  };
}

function inOrder(capabilities: Capability[]): Capability[] {
  return CAPABILITIES.filter((capability) => capabilities.includes(capability));
}
