// A Python `context` is an interpreter that stays up in the session. A job lends it its own streams, and waits.
import { posix } from 'node:path';
import { CONTEXTS_PER_SESSION, type CommandPlan, type Job, WORKSPACE } from '@execfleet/protocol';
import type { Run } from '@execfleet/sandbox';
import { NOTEBOOK } from './python-notebook.ts';
import { PROGRAM } from './python-program.ts';

const START_MS = 10_000;

type RunPlan = (plan: CommandPlan) => Promise<Run>;

export class PythonContexts {
  /** Those whose last job ended well. */
  readonly #alive = new Set<string>();

  readonly #cwd: string;
  readonly #env: Record<string, string>;

  /** It takes the job that opened the session. */
  constructor({ cwd = '.', env = {} }: Job) {
    this.#cwd = cwd;
    this.#env = env;
  }

  /** `runUnseen` must pass on no input or output. */
  async run(job: Job, plan: CommandPlan, run: RunPlan, runUnseen: RunPlan): Promise<Run> {
    const { context = '', python: source = '', args = [], cwd, env = {}, notebook } = job;
    // The interpreter belongs to the process that starts it, and must not be killed along with this job.
    if (!this.#alive.has(context)) {
      const bare = {
        ...plan,
        stdin: undefined,
        files: undefined,
        directories: undefined,
        treeEntries: undefined,
        collect: undefined,
        openStdin: undefined,
        env: notebook ? this.#without(env, plan.env) : plan.env,
      };
      const limits = { ...plan.limits, timeoutMs: START_MS };
      await runUnseen(lending({ ...bare, limits, cwd: posix.resolve(WORKSPACE, this.#cwd) }, { context }));
    }
    const request = { context, source, args, env, cwd: cwd === undefined ? null : plan.cwd };
    const ran = await run(lending(plan, notebook ? { ...request, notebook: NOTEBOOK } : request));
    if (this.#alive.size >= CONTEXTS_PER_SESSION) this.#alive.clear();
    if (ran.outcome === 'exited') this.#alive.add(context);
    else this.#alive.delete(context);
    return ran;
  }

  /** A notebook job's own variables last for that job only, so the interpreter must not start with them. */
  #without(own: Record<string, string>, all: Record<string, string>): Record<string, string> {
    const others = Object.entries(all).filter(([name]) => !Object.hasOwn(own, name) || name === 'PATH');
    const overridden = Object.entries(this.#env).filter(([name]) => Object.hasOwn(own, name));
    return Object.fromEntries([...others, ...overridden]);
  }
}

function lending(plan: CommandPlan, request: object): CommandPlan {
  const encoded = Buffer.from(JSON.stringify(request)).toString('base64');
  return { ...plan, argv: [plan.argv[0] ?? '', '-c', `${PROGRAM}\nlend('${encoded}')`] };
}
