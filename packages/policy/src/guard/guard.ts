import { contains, type ExecfleetError, quote } from '@execfleet/protocol';
import { Budget, OverBudget } from './budget.ts';
import { Findings } from './findings.ts';
import { tooComplex, Unparsable } from './parse-script.ts';
import { RuleChecker } from './rule-checker.ts';
import { forRoot, type GuardSettings } from './settings.ts';
import { walkScript } from './walk.ts';

export interface ShellJob {
  source: string;
  /** An absolute path, with its links resolved. */
  cwd: string;
  env: Record<string, string>;
  /** The job is root in its own copy of an image. */
  isRoot?: boolean;
  /** The job may name another of the policy's directories as its workspace, and may restrict itself to it. */
  workspace?: string;
  restrict?: boolean;
}

/** The parts of a policy that the guard uses. */
export interface GuardPolicy {
  guard: GuardSettings;
  mounts: { path: string }[];
}

/**
 * Returns a script's `guard_blocked` error, or `over-budget` if the analysis takes more than `steps`. The guard only
 * prevents accidents: it sees nothing but the script's text, and the sandbox is the security boundary.
 */
export function analyzeScript(
  job: ShellJob,
  { guard, mounts }: GuardPolicy,
  steps: number,
): ExecfleetError | 'allowed' | 'over-budget' {
  const workspace = guard.restrict || job.restrict ? (job.workspace ?? guard.workspace) : undefined;
  if (workspace === undefined && guard.rules.size === 0 && guard.deny.length === 0) return 'allowed';

  const findings = new Findings();
  const misplaced = workspace !== undefined && whyMisplaced(workspace, job.cwd, { guard, mounts });
  if (misplaced) {
    findings.add('outside-workspace', () => misplaced);
    findings.leavesWorkspace = true;
  }
  try {
    const budget = new Budget(steps);
    walkScript(
      new RuleChecker(job.isRoot ? forRoot(guard) : guard, workspace, findings, budget),
      budget,
      job.source,
      job.cwd,
      job.env,
    );
  } catch (thrown) {
    if (thrown instanceof OverBudget) return 'over-budget';
    // A RangeError is the parser overflowing its stack on a very long expression.
    const error = thrown instanceof RangeError ? tooComplex() : thrown;
    if (!(error instanceof Unparsable)) throw error;
    findings.giveUp(error.message);
  }
  return findings.isEmpty ? 'allowed' : findings.refusal(guard, job.restrict === true);
}

/** The refusal for a script whose analysis passed a limit, such as `1.5 s of CPU time`. */
export function tooCostly(job: ShellJob, { guard }: GuardPolicy, limit: string): ExecfleetError {
  const findings = new Findings();
  findings.giveUp(`checking the script takes more than ${limit}; split it, or run it from a file`);
  return findings.refusal(guard, job.restrict === true);
}

function whyMisplaced(workspace: string, cwd: string, { guard, mounts }: GuardPolicy): string | undefined {
  const offered = [guard.workspace, ...mounts.map(({ path }) => path)].some((path) => contains(path, workspace));
  if (guard.restrict && !offered) return `${quote(workspace)} is neither the policy's workspace nor one of its mounts`;
  return contains(workspace, cwd) ? undefined : `cwd is outside the workspace ${workspace}`;
}
