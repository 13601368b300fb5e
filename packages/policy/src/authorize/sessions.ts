// What a session may have, and what a job inside one may do.
import { isDeepStrictEqual } from 'node:util';
import {
  type AskedLimits,
  type AskedTimes,
  type Claims,
  contains,
  type EgressRules,
  ExecfleetError,
  innermost,
  type Job,
  LIMIT_NAMES,
  type Limits,
  type Mount,
  OWN_LIMITS,
  type PathResolver,
  quote,
  type SandboxPlan,
  type SessionPlan,
  type SessionTimes,
  WORKSPACE,
  withoutUndefined,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';
import { checkCeilings, chooseLimits } from './choose-limits.ts';
import type { JudgedJob } from './command-plan.ts';
import { checkCovers } from './coverage.ts';
import { requireCapability } from './require-capability.ts';

/** What a session was opened with. */
export interface SessionGrant {
  job: Job;
  claims: Claims;
  plan: SessionPlan;
  policy: Policy;
  /** When it was opened, as `performance.now()` gave it. */
  openedAt: number;
}

/** Where a job is to run: in a new sandbox, or in this session. */
export type Venue = PathResolver & { session?: SessionGrant };

/** The capabilities that shape a sandbox, and that every process in it therefore has. */
const SANDBOX_CAPABILITY = /^(Filesystem|Http|Docker)/;

/** A session's processes can run for as long as it lasts, so a token's ceiling on time bounds its lifetime. */
export function sessionLimits(job: Job, claims: Claims, policy: Policy, { host }: PathResolver): Limits {
  const whyNot =
    host.whyNoSessions ??
    (policy.sessions.perWorker === 0 &&
      'this fleet opens no sessions; the operator can raise sessions.max_per_worker in the policy');
  if (whyNot) throw new ExecfleetError('permission_denied', whyNot, { field: 'openSession' });
  checkCeilings(job.limits ?? {}, policy.ceilings, 'policy');
  const ceilings = { ...policy.ceilings, timeoutMs: policy.sessions.maxLifetimeMs };
  return chooseLimits({ ...job.limits, timeoutMs: 'max' }, policy.sessions.defaults, [ceilings, claims.limits ?? {}]);
}

/** Throws the refusal. `leftMs` is how much longer the session may last at most. */
export function sessionTimes(asked: AskedTimes, { sessions }: Policy, leftMs: number): Required<SessionTimes> {
  const most = { idleMs: sessions.maxIdleMs, lifetimeMs: Math.max(Math.floor(leftMs), 0) };
  const settings = { idleMs: 'sessions.max_idle', lifetimeMs: "sessions.max_lifetime and the token's ceiling on time" };
  function choose(name: keyof SessionTimes): number {
    const value = asked[name] ?? Math.min(sessions[name], most[name]);
    if (value === 'max') return most[name];
    if (value <= most[name]) return value;
    const message = `${name} is ${value}, above the ${most[name]} that ${settings[name]} can allow; ask for no more than that`;
    throw new ExecfleetError('permission_denied', message, { field: name });
  }
  return { lifetimeMs: choose('lifetimeMs'), idleMs: choose('idleMs') };
}

/** Throws the refusal. */
export function checkHome(home: string, mounts: Mount[], policy: Policy): void {
  if (!mounts.some(({ path }) => path === WORKSPACE))
    throw new ExecfleetError('fs_denied', `a home needs an fs grant for ${WORKSPACE}`, { field: 'openSession.home' });
  const places = [...mounts.filter(({ kind }) => kind !== 'system'), ...policy.systemPaths.map((path) => ({ path }))];
  const taken = places.find(({ path }) => contains(path, home) || contains(home, path));
  if (!taken) return;
  const message = `the home cannot be ${quote(home)}, since the policy mounts ${quote(taken.path)}`;
  throw new ExecfleetError('permission_denied', message, { field: 'openSession.home' });
}

/** Those that shape the sandbox, and which the token of each job in it must therefore have. */
export function sharedCapabilitiesOf({ claims }: SessionGrant): Claims['caps'] {
  return claims.caps.filter((each) => SANDBOX_CAPABILITY.test(each));
}

/**
 * A job in a session can do whatever the session's sandbox allows, so its token must allow all that too. Returns the
 * job with the session's settings, and claims with only what both tokens grant. Throws the refusal.
 */
export function enterSession(job: Job, claims: Claims, session: SessionGrant): [JudgedJob, Claims] {
  const { image, user, workspace, persist, secrets, cwd, env, minimalEnv } = session.job;
  if (claims.sub !== session.claims.sub)
    throw new ExecfleetError('permission_denied', "the session is another subject's", { field: 'session' });
  const needed = {
    ...session.claims,
    caps: sharedCapabilitiesOf(session),
    tools: [],
    limits: claims.limits,
    secrets: Object.values(secrets ?? {}),
    hosts: session.plan.egress ? session.claims.hosts : [],
    images: session.plan.image ? [session.plan.image.name] : [],
  };
  checkCovers(claims, needed, "the session's token");
  // What a job leaves in the background has all the session's time.
  const { timeoutMs, cpuMs } = session.plan.limits;
  const has: Partial<Limits> = { ...sharedLimitsOf(session), timeoutMs, cpuMs };
  const above = LIMIT_NAMES.find((name) => (has[name] ?? 0) > (claims.limits?.[name] ?? Infinity));
  if (above) {
    const message = `the session's ${above} is ${has[above]}, above the token's ceiling of ${claims.limits?.[above]}; use a wider token, or open the session with this one`;
    throw new ExecfleetError('permission_denied', message, { field: 'session' });
  }

  if (job.user === 'root' && user !== 'root') {
    const message = 'the session was not opened as root, which takes an image that the policy lists with root: true';
    throw new ExecfleetError('permission_denied', message, { field: 'user' });
  }
  // Its ordinary user can change the image too.
  if (user === 'root' && !job.operation) requireCapability(claims, 'ShellExecute', "a job in root's session");

  const { home } = session.plan;
  const account = home && (job.user ?? user) !== 'root' ? { HOME: home } : undefined;
  const settings = {
    home,
    image: image ?? session.plan.image?.name,
    user,
    workspace,
    persist,
    secrets,
    cwd,
    minimalEnv,
  };
  const { tools, limits } = claims;
  const caps = session.claims.caps.filter((each) => claims.caps.includes(each));
  return [
    job.operation ? job : { ...settings, ...withoutUndefined(job), env: { ...account, ...env, ...job.env } },
    { ...session.claims, caps, tools, limits },
  ];
}

export function limitsInSession(asked: AskedLimits, claims: Claims, policy: Policy, session: SessionGrant): Limits {
  const ceilings = { ...policy.ceilings, timeoutMs: session.plan.limits.timeoutMs };
  checkCeilings(asked, ceilings, 'policy');
  checkCeilings(asked, session.claims.limits ?? {}, 'token');
  const shared = sharedLimitsOf(session);
  const { graceMs, outputBytes } = session.job.limits ?? {};
  const defaults = { ...policy.defaults, ...withoutUndefined({ graceMs, outputBytes }) };
  const own = chooseLimits({ ...asked, ...shared }, defaults, [
    ceilings,
    claims.limits ?? {},
    session.claims.limits ?? {},
  ]);
  return { ...own, stackBytes: undefined, ...shared };
}

/** `current` is what the session would get under the policy as it is now. A session cannot give back what it has. */
export function checkStillAllowed({ plan }: SessionGrant, current: SandboxPlan): void {
  const hasMounts = plan.mounts.every(({ path, area, writable }) => {
    const offered = innermost(current.mounts, path);
    return offered?.area === area && (offered.writable || !writable);
  });
  const hasHosts = !plan.egress || (current.egress !== undefined && allowsAsMuch(current.egress, plan.egress));
  if (hasMounts && hasHosts && (plan.dockerSocket ?? current.dockerSocket) === current.dockerSocket) return;
  const message = 'the policy no longer allows all the mounts, hosts and requests that the session has; open a new one';
  throw new ExecfleetError('permission_denied', message, { field: 'session' });
}

function allowsAsMuch(current: EgressRules, opened: EgressRules): boolean {
  const hasAll = <Item>(list: readonly Item[] = [], items: readonly Item[] = []): boolean =>
    items.every((item) => list.some((each) => isDeepStrictEqual(each, item)));
  const inspectsAsMuch =
    opened.inspected === true || (current.inspected !== true && hasAll(opened.inspected, current.inspected));
  return (
    hasAll(current.listed, opened.listed) &&
    inspectsAsMuch &&
    isDeepStrictEqual([current.restrictions, current.injections], [opened.restrictions, opened.injections])
  );
}

export function sharedLimitsOf({ plan }: SessionGrant): Partial<Limits> {
  return Object.fromEntries(Object.entries(plan.limits).filter(([name]) => !OWN_LIMITS.some((own) => own === name)));
}
