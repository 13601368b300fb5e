// What a worker says about a job: its result, and the payloads of its audit events.
import { argvOf, EXEC_TOOL, type Policy } from '@execfleet/policy';
import {
  auditedArgv,
  bytesOf,
  digestIn,
  digestOf,
  emptyResult,
  enforcesMethods,
  type Job,
  type JobPlan,
  kindOf,
  type Provenance,
  type SandboxPlan,
  type StoredResult,
} from '@execfleet/protocol';
import { deniedResult, isoTime, waitedMs } from '@execfleet/store';
import { traceIdOf } from '@execfleet/telemetry';
import type { FinishedRun } from '../blobs/job-outputs.ts';
import type { AllowedJob, DeniedJob, JobContext } from '../context.ts';
import { type AllowedSteps, stepsAudit } from '../steps/steps-audit.ts';
import { endingOf } from './ending.ts';
import type { RunningJob } from './running-job.ts';

export function denialAudit(denied: DeniedJob): object {
  return { ...callAudit(denied), error: denied.error };
}

export function dispatchAudit(allowed: AllowedJob, programSha256: string | null, steps?: AllowedSteps): object {
  const { record, plan, span } = allowed;
  return {
    ...callAudit(allowed, plan, steps),
    attempt: record.attempts + 1,
    traceId: traceIdOf(span.context),
    capabilities: plan.capabilities,
    limits: plan.limits,
    ...(plan.kind === 'openSession' && { idleMs: plan.idleMs, lifetimeMs: plan.lifetimeMs }),
    program: programOf(plan),
    programSha256,
    image: imageOf(plan)?.name,
    imageSha256: imageOf(plan)?.sha256,
  };
}

/** A workspace whose files have gone or cannot be fetched, a session that has ended, or an image that cannot be pulled, is no refusal. */
export function isFleetsFault({ record, error: { code, field } }: DeniedJob): boolean {
  if (record.workspace?.restoreFrom && (code === 'unavailable' || code === 'not_verified')) return true;
  return code === 'workspace_lost' || code === 'session_lost' || (code === 'sandbox_unavailable' && field === 'image');
}

export function denialResult(denied: DeniedJob): StoredResult {
  const result = deniedResult(denied.record, denied.error);
  return {
    ...result,
    outcome: isFleetsFault(denied) && result.outcome === 'denied' ? 'failed' : result.outcome,
    provenance: provenanceOf(denied, result.provenance),
  };
}

export function runResult(
  allowed: AllowedJob,
  { programSha256, startedAt }: RunningJob,
  node: string | undefined,
  run: FinishedRun,
): StoredResult {
  const { record, plan, metadata } = allowed;
  const { workspace: name, secrets } = withSessions(allowed.job, allowed.session);
  const { outcome, error, stdout, stderr } = run;
  const ending = endingOf(run, plan.output);
  const base = emptyResult(record.id, outcome, error, metadata);
  const provenance = provenanceOf(allowed, base.provenance);
  return {
    ...base,
    tags: allowed.job.tags,
    attempt: record.attempts + 1,
    ...ending,
    ok: ending.ok && (run.steps?.every(({ ok }) => ok) ?? true),
    steps: run.steps,
    stdinBytes: run.input?.bytes,
    endedBy: run.endedBy,
    files: run.files,
    skippedFiles: run.skippedFiles,
    entries: run.entries,
    entryBlobs: run.entryBlobs,
    stored: run.stored,
    stdoutBlob: run.stdoutBlob,
    stderrBlob: run.stderrBlob,
    http: run.http,
    usage: { queueMs: waitedMs(record, startedAt), ...run.usage },
    provenance: {
      ...provenance,
      startedAt: isoTime(startedAt),
      capabilities: plan.capabilities,
      requiredCapabilities: plan.requiredCapabilities,
      program: programOf(plan),
      limits: plan.limits,
      isolation: run.isolation,
      workspace:
        name && node ? { name, node, bytes: run.diskUsage?.bytes ?? null, restoredFrom: run.restoredFrom } : undefined,
      secrets: secrets && [...new Set(Object.values(secrets))].sort(),
      methodsEnforced: plan.egress && (plan.kind === 'http' || enforcesMethods(plan.egress)),
      sha256: {
        ...provenance.sha256,
        ...(run.input && { stdin: run.input.sha256 }),
        program: programSha256,
        image: imageOf(plan)?.sha256,
        stdout: stdout.sha256,
        stderr: stderr.sha256,
      },
    },
  };
}

/** A job in a session has the session's image, workspace and secrets. */
function withSessions(job: Job, session: JobContext['session']): Job {
  if (job.session === undefined || !session) return job;
  const { image, user, workspace, secrets } = session.opened.grant.job;
  return { ...job, image, user: job.user ?? user, workspace, secrets };
}

function imageOf(plan: JobPlan): SandboxPlan['image'] {
  return plan.kind === 'http' ? undefined : plan.image;
}

function programOf(plan: JobPlan): string | null {
  return 'program' in plan ? plan.program.realPath : null;
}

function callAudit(
  { record, job, claims, worker, rules: { policy }, jobSha256, session }: JobContext,
  plan?: JobPlan,
  steps?: AllowedSteps,
): object {
  // The subject is the record's word until the token has been verified, which the token's id shows.
  const identity = { subject: record.subject.slice(0, 256).toWellFormed(), tokenId: claims?.jti ?? null };
  return {
    tool: EXEC_TOOL,
    args: job ? argsAudit(withSessions(job, session), policy, plan, steps) : null,
    ...identity,
    worker,
    jobSha256,
    policySha256: policy.sha256,
  };
}

// The names of variables and headers, never their values.
function argsAudit(job: Job, policy: Policy, plan?: JobPlan, steps?: AllowedSteps): object {
  // The worker chooses the shell and the directory for these.
  const chosen = (job.context !== undefined || job.login) && plan?.kind === 'shell' ? plan : undefined;
  return {
    kind: kindOf(job),
    ...auditedArgv(chosen?.argv ?? argvOf(job, policy)),
    cwd: chosen?.cwd ?? job.cwd ?? null,
    env: Object.keys(job.env ?? {}),
    ...(job.http && { headers: Object.keys(job.http.headers ?? {}) }),
    image: job.image,
    user: job.user,
    workspace: job.workspace,
    persist: job.persist,
    requires: job.requires,
    session: job.session,
    context: job.context,
    appendAt: job.operation?.appendAt,
    login: job.login,
    notebook: job.notebook,
    home: job.openSession?.home,
    network: (job.openSession ?? job.operation)?.network,
    keepWorkspace: job.openSession?.keepWorkspace,
    pty: job.pty,
    openStdin: job.openStdin,
    // A name that the policy does not know may be a value that was put there by mistake.
    secrets:
      job.secrets &&
      Object.fromEntries(
        Object.entries(job.secrets).map(([variable, name]) => [
          variable,
          Object.hasOwn(policy.secrets, name) ? name : null,
        ]),
      ),
    stdin: job.stdin,
    files: job.files && {
      count: Object.keys(job.files).length,
      bytes: bytesOf({ files: job.files }),
      sha256: digestOf(job.files),
    },
    references: job.references && {
      stdin: job.references.stdin?.blob,
      count: Object.keys(job.references.files ?? {}).length,
      sha256: digestOf(job.references),
    },
    collectTo: job.collectTo,
    restoreLost: job.restoreLost,
    language: job.language,
    ...(job.steps && stepsAudit(job, job.steps, policy, steps)),
    collect: job.collect && auditedArgv(job.collect).argv,
  };
}

function provenanceOf(
  { record, job, claims, worker, rules: { policy }, jobSha256 }: JobContext,
  empty: Provenance,
): Provenance {
  const { stdin: stdinBlob, files: referred } = job?.references ?? {};
  const stdin = stdinBlob ? digestIn(stdinBlob.blob) : job?.stdin?.sha256;
  const digests = Object.entries({ ...job?.files, ...referred }).map(([path, file]) => [
    path,
    'sha256' in file ? file.sha256 : digestIn('tree' in file ? file.tree : file.blob),
  ]);
  const files = (job?.files ?? referred) && Object.fromEntries(digests);
  return {
    ...empty,
    worker,
    submittedAt: isoTime(record.submittedAt),
    subject: claims?.sub ?? null,
    tokenId: claims?.jti ?? null,
    session: job?.session,
    sha256: { ...empty.sha256, job: jobSha256, policy: policy.sha256, stdin, files },
  };
}
