import { argvOf, type Policy } from '@execfleet/policy';
import {
  auditedArgv,
  type CommandPlan,
  commandOf,
  type Job,
  type JobStep,
  type Judge,
  KIB,
  kindOf,
  nameOfStep,
  type StepsPlan,
} from '@execfleet/protocol';
import type { Sandbox } from '@execfleet/sandbox';

/** For the arguments of all of a job's commands together. Each keeps the digest of its whole argv. */
const AUDITED_ARGV_BYTES = 256 * KIB;

export interface AllowedSteps {
  plan: StepsPlan;
  /** Of the programs, by their real paths. One that a step is yet to build has none. */
  digests: ReadonlyMap<string, string | null>;
}

export async function digestPrograms(sandbox: Sandbox, plan: StepsPlan): Promise<AllowedSteps> {
  const digests = new Map<string, string | null>();
  for (const command of plan.steps.flatMap(({ program, interactor, checker }) => [program, interactor, checker]))
    if (command && !digests.has(command.program.realPath))
      digests.set(command.program.realPath, await sandbox.digestProgram(command));
  return { plan, digests };
}

/**
 * What the audit trail says of a job's steps. Most cases run the same command, so each command is listed once, and
 * the steps give its index. The job's digest covers their inputs and expected outputs.
 */
export function stepsAudit(job: Job, steps: JobStep[], policy: Policy, allowed?: AllowedSteps): object {
  const commands: { argv: string[] }[] = [];
  const indexes = new Map<string, number>();
  function indexOf(command: Judge | undefined, planned: CommandPlan | undefined): number | undefined {
    if (!command) return undefined;
    const asJob = { ...commandOf(command), image: job.image };
    const described = {
      ...{ kind: kindOf(asJob), argv: argvOf(asJob, policy), cwd: command.cwd, env: Object.keys(command.env ?? {}) },
      ...(planned && {
        program: planned.program.realPath,
        programSha256: allowed?.digests.get(planned.program.realPath) ?? null,
        limits: planned.limits,
        network: Boolean(planned.egress),
      }),
    };
    const key = JSON.stringify(described);
    const index = indexes.get(key) ?? commands.push(described) - 1;
    indexes.set(key, index);
    return index;
  }

  const audited = steps.map((step, at) => {
    const planned = allowed?.plan.steps[at];
    return {
      name: nameOfStep(step, at),
      command: indexOf(step, planned?.program),
      interactor: indexOf(step.interactor, planned?.interactor),
      checker: indexOf(step.expect?.checker, planned?.checker),
      discard: step.discard,
    };
  });
  const share = Math.floor(AUDITED_ARGV_BYTES / commands.length);
  return { steps: audited, commands: commands.map((command) => ({ ...command, ...auditedArgv(command.argv, share) })) };
}
