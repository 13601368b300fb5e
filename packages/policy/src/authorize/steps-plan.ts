// Plans each command of a job that has steps, by the same rules as a job of that one command.
import { posix } from 'node:path';
import {
  type AskedLimits,
  allowsAnyHost,
  CHECKER_FILES,
  type Claims,
  type Command,
  type CommandPlan,
  commandOf,
  commandsOfStep,
  ExecfleetError,
  errorInStep,
  innermost,
  isExecfleetError,
  type Job,
  type JobStep,
  type Judge,
  LIMIT_RANGES,
  type Limits,
  type Mount,
  mostOutputBytes,
  nameOfStep,
  STEP_BOUNDS,
  type StepPlan,
  type StepsPlan,
  WORKSPACE,
} from '@execfleet/protocol';
import { pacer } from '@execfleet/runtime';
import type { ShellJob } from '../guard/guard.ts';
import type { Policy } from '../policy/policy.ts';
import { checkCeilings, chooseLimits } from './choose-limits.ts';
import { commandPlan } from './command-plan.ts';
import { egressRulesFor } from './egress.ts';
import { filePlan } from './file-plan.ts';
import { imagePlan } from './images.ts';
import { mountsFor } from './mounts.ts';
import type { Venue } from './sessions.ts';

/** How much longer than its step an interactor may run by default, so that it can see the step's end and judge that. */
const INTERACTOR_MARGIN_MS = 5000;

/** `place` puts a refusal of the script in the terms of its step. */
export type ScriptCheck = (script: ShellJob, place?: (error: ExecfleetError) => ExecfleetError) => void;

interface Rules {
  claims: Claims;
  policy: Policy;
  venue: Venue;
  checkScript: ScriptCheck;
}

/** A command, and how its sandbox differs from a plain job's. */
interface Request {
  command: Command;
  /** The same for all steps, and for all judges. */
  inherited: Job;
  limits: Limits;
  /** Paths that the worker writes for it, beside its own files. */
  writes?: string[];
  hasNetwork: boolean;
  /** It can change nothing that lasts. */
  isDiscarded: boolean;
}

export async function stepsPlan(job: Job, steps: JobStep[], rules: Rules): Promise<StepsPlan> {
  const { claims, policy, venue } = rules;
  if (venue.host.whyNoSteps) throw new ExecfleetError('permission_denied', venue.host.whyNoSteps, { field: 'steps' });
  const limits = limitsOfJob(job, steps, rules);
  const mounts = mountsFor(claims, policy, venue.host, undefined);
  const files = filePlan(job, mounts, limits, policy);
  const image = imagePlan(job, claims, policy, venue.host, mounts);
  const commands = steps.flatMap(commandsOfStep).length;
  const keptOutputBytes = Math.floor(ceilingOf('outputBytes', rules) / commands);
  const planner = new CommandPlanner(rules, mounts, { ...image, keptOutputBytes });

  const planned: StepPlan[] = [];
  const pace = pacer();
  for (const [at, step] of steps.entries()) {
    planned.push(await planStep(job, step, at, planner, rules));
    if (pace.isDue()) await pace.pause();
  }
  const { plans } = planner;
  return {
    ...{ kind: 'steps', subject: claims.sub, limits, mounts, steps: planned, ...files, ...image },
    capabilities: plans.flatMap(({ capabilities }) => capabilities),
    requiredCapabilities: plans.flatMap(({ requiredCapabilities }) => requiredCapabilities),
    egress: plans.find(({ egress }) => egress)?.egress,
    mostMemoryBytes: ceilingOf('memoryBytes', rules),
    collect: job.collect?.length ? job.collect : undefined,
  };
}

async function planStep(job: Job, step: JobStep, at: number, planner: CommandPlanner, rules: Rules): Promise<StepPlan> {
  const { cwd, env, minimalEnv, secrets, image } = job;
  const { interactor, expect: { checker } = {} } = step;
  const placeIn = (field: string) => (error: ExecfleetError) =>
    errorInStep(error, nameOfStep(step, at), `steps[${at}]${field}`);

  const program = await planner.plan(placeIn(''), () => ({
    command: commandOf(step),
    inherited: { cwd, env, minimalEnv, secrets, image },
    limits: limitsOfStep(job, step, rules),
    hasNetwork: step.network !== false,
    isDiscarded: step.discard === true,
  }));
  const planJudge = (field: string, judge: Judge, defaults: Partial<Limits> = {}): Promise<CommandPlan> =>
    planner.plan(placeIn(field), () => ({
      command: commandOf(judge),
      inherited: { image },
      // No ceiling cuts an interactor's margin short, since the job's own timeout bounds it.
      limits: { ...limitsFrom(judge.limits ?? {}, rules, defaults), ...(judge.limits?.timeoutMs ? {} : defaults) },
      writes: judge === checker ? Object.values(CHECKER_FILES) : undefined,
      hasNetwork: false,
      isDiscarded: true,
    }));
  const output = { ...job.output, ...step.output };
  if (checker) {
    const maxBytes = Math.min(mostOutputBytes(program.limits, output), STEP_BOUNDS.comparedBytes);
    Object.assign(output, { onLimit: 'stop', maxBytes });
  }
  const outlasting = program.limits.timeoutMs + program.limits.graceMs + INTERACTOR_MARGIN_MS;
  const timeoutMs = Math.min(outlasting, LIMIT_RANGES.timeoutMs.max);
  return {
    program: { ...program, output },
    interactor: interactor && (await planJudge('.interactor', interactor, { timeoutMs })),
    checker: checker && (await planJudge('.expect.checker', checker)),
  };
}

/** Plans a command only once, however many cases run it. */
class CommandPlanner {
  readonly #rules: Rules;
  readonly #mounts: { kept: Mount[]; discarded: Mount[] };
  readonly #shared: Partial<CommandPlan> & { keptOutputBytes: number };
  readonly #known = new Map<string, CommandPlan>();

  constructor(rules: Rules, mounts: Mount[], shared: Partial<CommandPlan> & { keptOutputBytes: number }) {
    this.#rules = rules;
    this.#shared = shared;
    // Only the whole of /workspace can be covered by a layer that is dropped afterwards.
    const isDropped = ({ kind, area, path }: Mount): boolean =>
      kind === 'scratch' && (area !== WORKSPACE || path === WORKSPACE);
    const discarded = mounts.map((mount) => (isDropped(mount) ? mount : { ...mount, writable: false }));
    this.#mounts = { kept: mounts, discarded };
  }

  get plans(): CommandPlan[] {
    return [...this.#known.values()];
  }

  async plan(place: (error: ExecfleetError) => ExecfleetError, describe: () => Request): Promise<CommandPlan> {
    try {
      const request = describe();
      const { stdin, files, references, ...command } = request.command;
      const mounts = this.#mounts[request.isDiscarded ? 'discarded' : 'kept'];
      if (files ?? references?.files ?? request.writes) this.#checkFiles(request, mounts);
      const key = JSON.stringify({ ...request, command, inherited: Object.keys(request.inherited) });
      const plan = this.#known.get(key) ?? (await this.#planAnew({ ...request, command }, mounts, place));
      this.#known.set(key, plan);
      return { ...plan, stdin, files };
    } catch (error) {
      throw isExecfleetError(error) ? place(error) : error;
    }
  }

  #checkFiles({ command, writes, limits }: Request, mounts: Mount[]): void {
    filePlan({ ...command, directories: writes }, this.#mounts.kept, limits, this.#rules.policy);
    if (mounts === this.#mounts.kept || innermost(mounts, WORKSPACE)?.writable) return;
    const message = `a discarded step or a judge can be given files only if the token may write all of ${WORKSPACE}`;
    throw new ExecfleetError('fs_denied', message, { field: 'files' });
  }

  async #planAnew(
    { command, inherited, limits, hasNetwork }: Request,
    mounts: Mount[],
    place: (error: ExecfleetError) => ExecfleetError,
  ): Promise<CommandPlan> {
    const { claims: token, policy, venue, checkScript } = this.#rules;
    const claims = hasNetwork ? token : { ...token, caps: token.caps.filter((name) => name !== 'DockerAccess') };
    const rules = egressRulesFor(claims, policy, inherited.secrets);
    const granted = { mounts, limits, egress: hasNetwork && allowsAnyHost(rules) ? rules : undefined };
    const job = {
      ...inherited,
      ...command,
      cwd: command.cwd ?? inherited.cwd,
      env: { ...inherited.env, ...command.env },
    };
    const plan = await commandPlan(withAbsoluteProgram(job), claims, policy, venue, granted, (script) =>
      checkScript(script, place),
    );
    const keptOutputBytes = Math.min(this.#shared.keptOutputBytes, limits.outputBytes);
    return { ...plan, ...this.#shared, subject: claims.sub, limits, keptOutputBytes };
  }
}

/** The allowlist and the audit trail then see the same path as the kernel does. */
function withAbsoluteProgram(job: Job): Job {
  const [program = '', ...args] = job.argv ?? [];
  if (!program.includes('/') || program.startsWith('/')) return job;
  return { ...job, argv: [posix.resolve(WORKSPACE, job.cwd ?? '.', program), ...args] };
}

function limitsOfJob({ limits: asked = {} }: Job, steps: JobStep[], rules: Rules): Limits {
  const limits = limitsFrom({ ...asked, timeoutMs: asked.timeoutMs ?? 'max' }, rules);
  const widest = Math.max(limits.cpus, ...steps.map((step) => step.limits?.cpus ?? 0));
  return { ...limits, cpus: asked.cpus ?? widest, cpuMs: ceilingOf('cpuMs', rules) };
}

function limitsOfStep({ limits: inherited = {} }: Job, step: JobStep, rules: Rules): Limits {
  const given = Object.entries(step.limits ?? {}).filter(([, value]) => value !== undefined);
  const limits = limitsFrom({ ...inherited, ...Object.fromEntries(given), ...cpusOf(step, inherited, rules) }, rules);
  if (limits.cpus <= (inherited.cpus ?? Infinity)) return limits;
  const message = `limits.cpus is ${limits.cpus}, and the whole job has ${inherited.cpus}`;
  throw new ExecfleetError('invalid_args', message, { field: 'limits.cpus' });
}

/** A discarded step takes one of the job's CPUs, and leaves the others to the steps beside it. */
function cpusOf({ discard, limits }: JobStep, { cpus }: AskedLimits, rules: Rules): Pick<AskedLimits, 'cpus'> {
  if (!discard || limits?.cpus !== undefined) return {};
  return { cpus: Math.min(1, cpus ?? rules.policy.defaults.cpus ?? 1, ceilingOf('cpus', rules)) };
}

function limitsFrom(asked: AskedLimits, { claims, policy }: Rules, defaults: Partial<Limits> = {}): Limits {
  checkCeilings(asked, policy.ceilings, 'policy');
  return chooseLimits(asked, { ...policy.defaults, ...defaults }, [policy.ceilings, claims.limits ?? {}]);
}

function ceilingOf(name: 'outputBytes' | 'memoryBytes' | 'cpuMs' | 'cpus', { claims, policy }: Rules): number {
  return Math.min(policy.ceilings[name], claims.limits?.[name] ?? Infinity);
}
