// What a `context` keeps of a shell. Each job is still a shell of its own, which starts where the last one ended.
import { randomUUID } from 'node:crypto';
import type { JudgedJob } from '@execfleet/policy';
import {
  CONTEXTS_PER_SESSION,
  type CommandPlan,
  JOB_BOUNDS,
  type Job,
  type JobError,
  takesInput,
} from '@execfleet/protocol';
import { type Lease, type OpenSession, type Run, SecretMasks } from '@execfleet/sandbox';

/** How a context differs from a new shell. */
interface ShellState {
  cwd?: string;
  /** A variable that has been unset is undefined. */
  env: Map<string, string | undefined>;
}

/** Every shell sets these itself. */
const SHELLS_OWN = ['_', 'PWD', 'SHLVL'];

export class ShellContexts {
  readonly #open: OpenSession;
  readonly #secrets: string[];
  /** The least recently used comes first. */
  readonly #states = new Map<string, ShellState>();

  constructor(open: OpenSession, secrets: string[]) {
    this.#open = open;
    this.#secrets = secrets;
  }

  /** The job as it is to be judged, so that the guard sees what it will start with. A refusal may quote any of that. */
  applyTo(job: Job): JudgedJob {
    const state = job.shell === undefined ? undefined : this.#states.get(job.context ?? '');
    if (!state) return job;
    const masks = new SecretMasks(this.#secrets);
    const env = [...state.env].map(([name, value = '']) => [masks.inText(name), masks.inText(value)]);
    const cwd = job.cwd ?? (state.cwd && masks.inText(state.cwd));
    return { ...job, cwd, isCwdKept: cwd !== job.cwd, env: { ...Object.fromEntries(env), ...job.env } };
  }

  /** A directory that has been removed, or that the policy refuses, must not fail every later job too. */
  recoverFrom(error: JobError | null, { context = '', shell, cwd }: Job): void {
    const state = shell === undefined || cwd !== undefined ? undefined : this.#states.get(context);
    if (state && (error?.field === 'cwd' || error?.rule === 'outside-workspace')) state.cwd = undefined;
  }

  async run(job: Job, planned: CommandPlan, lease: Lease, run: (plan: CommandPlan) => Promise<Run>): Promise<Run> {
    const name = job.context ?? '';
    const env = new Map<string, string | undefined>(Object.entries(planned.env));
    for (const [key, value] of this.#states.get(name)?.env ?? []) if (job.env?.[key] === undefined) env.set(key, value);
    const plan = { ...planned, env: Object.fromEntries([...env].filter(isSet)) };
    // A job with live input runs beside the others, and must not move them when it ends.
    if (takesInput(job)) return run(plan);

    const [path, mark] = [`/dev/shm/.context-${name}`, randomUUID()];
    const ran = await run({ ...plan, argv: plan.argv.with(-1, `${saveOnExit(path, mark)}${job.shell}`) });
    this.recoverFrom(ran.error, job);
    if (ran.outcome !== 'exited') return ran;
    const saved = await this.#open.peek(plan, lease, path, JOB_BOUNDS.envBytes);
    const [first, cwd, ...variables] = String(saved ?? '').split('\0');
    // The script may have replaced the trap, or another job may be writing the file.
    if (first === mark && variables.pop() === mark) this.#keep(job, plan, cwd, variables);
    return ran;
  }

  #keep(job: Job, { env: before }: CommandPlan, cwd: string | undefined, variables: string[]): void {
    const name = job.context ?? '';
    const state: ShellState = this.#states.get(name) ?? { env: new Map() };
    const after = new Map(variables.map((each) => [each.replace(/=.*/s, ''), each.replace(/^[^=]*=/, '')]));
    for (const key of new Set([...Object.keys(before), ...after.keys()]))
      if (before[key] !== after.get(key) && !SHELLS_OWN.includes(key)) state.env.set(key, after.get(key));
    if (job.cwd === undefined && cwd?.startsWith('/')) state.cwd = cwd;

    this.#states.delete(name);
    // Names that were set and unset again add up, and the worker's memory is not the session's to fill.
    if (Buffer.byteLength([...state.env].join()) <= 2 * JOB_BOUNDS.envBytes) this.#states.set(name, state);
    for (const oldest of [...this.#states.keys()].slice(0, -CONTEXTS_PER_SESSION)) this.#states.delete(oldest);
  }
}

/** It ends without a line break, so that the script's lines keep their numbers. */
function saveOnExit(path: string, mark: string): string {
  const save = `printf "%s\\000" ${mark} "$PWD" && command -p cat /proc/self/environ && printf ${mark}`;
  return `trap '{ set +eux; { ${save}; } >|${path}; } 2>/dev/null' EXIT; `;
}

function isSet(entry: [string, string | undefined]): entry is [string, string] {
  return entry[1] !== undefined;
}
