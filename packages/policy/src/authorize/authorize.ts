import {
  allowsAnyHost,
  CAPABILITIES,
  type Capability,
  type Claims,
  checkDestination,
  destinationOf,
  type Job,
  type JobError,
  jobErrorFrom,
  type PathResolver,
  type Plan,
} from '@execfleet/protocol';
import { EVENT_LOOP_STEPS } from '../guard/budget.ts';
import { analyzeScript, type ShellJob, tooCostly } from '../guard/guard.ts';
import type { Policy } from '../policy/policy.ts';
import { checkCeilings, chooseLimits } from './choose-limits.ts';
import { commandPlan } from './command-plan.ts';
import { egressCapabilities, egressRulesFor } from './egress.ts';
import { filePlan } from './file-plan.ts';
import { imagePlan } from './images.ts';
import { mountsFor } from './mounts.ts';
import { checkPolicySecrets } from './secrets.ts';
import { checkAgainstToken } from './token-rules.ts';

export type Verdict = { allowed: true; plan: Plan } | { allowed: false; error: JobError };

type ScriptCheck = (script: ShellJob) => void;

/**
 * Decides whether a job with a verified token may run. It does no I/O itself: all it knows of the host comes from
 * `resolver`. By default it refuses a script that is too costly to analyze on the event loop. An `Authorizer` can
 * analyze such scripts.
 */
export async function authorize(
  job: Job,
  claims: Claims,
  policy: Policy,
  resolver: PathResolver,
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
  job: Job,
  claims: Claims,
  policy: Policy,
  resolver: PathResolver,
  checkScript: ScriptCheck,
): Promise<Plan> {
  const required = checkAgainstToken(job, claims);
  checkCeilings(job.limits ?? {}, policy.ceilings, 'policy');
  const limits = chooseLimits(job.limits ?? {}, policy.defaults, [policy.ceilings, claims.limits ?? {}]);
  const egress = egressRulesFor(claims, policy);

  checkPolicySecrets(job, policy);

  async function byKind(): Promise<Plan> {
    const bare = { subject: claims.sub, limits, capabilities: [], requiredCapabilities: [] };
    if (job.http) return { ...bare, kind: 'http', request: job.http, egress };
    const mounts = mountsFor(
      claims,
      policy,
      resolver.host,
      job.workspace === undefined ? undefined : (job.persist ?? 'workspace'),
    );
    const files = filePlan(job, mounts, limits, policy);
    if (job.operation) return { ...bare, ...files, kind: 'operation', operation: job.operation, mounts };
    const image = imagePlan(job, claims, policy, resolver.host, mounts);
    const granted = { mounts, limits, egress: allowsAnyHost(egress) ? egress : undefined };
    return { ...bare, ...(await commandPlan(job, claims, policy, resolver, granted, checkScript)), ...files, ...image };
  }
  const plan = await byKind();
  for (const { url } of job.http ? [job.http] : (job.requests ?? []))
    checkDestination(egress, destinationOf(new URL(url)));

  required.push(...plan.requiredCapabilities);
  const granted = [...required, ...plan.capabilities, ...(plan.egress ? egressCapabilities(claims) : [])];
  return { ...plan, output: job.output, capabilities: inOrder(granted), requiredCapabilities: inOrder(required) };
}

function inOrder(capabilities: Capability[]): Capability[] {
  return CAPABILITIES.filter((capability) => capabilities.includes(capability));
}
