// A Python `context` is an interpreter that stays up in the session. A job lends it its own streams, and waits.
import { posix } from 'node:path';
import { CONTEXTS_PER_SESSION, type CommandPlan, type Job, WORKSPACE } from '@execfleet/protocol';
import type { Run } from '@execfleet/sandbox';
import { PROGRAM } from './python-program.ts';

const START_MS = 10_000;

type RunPlan = (plan: CommandPlan) => Promise<Run>;

export class PythonContexts {
  /** Those whose last job ended well. */
  readonly #alive = new Set<string>();

  readonly #cwd: string;

  /** `cwd` is the session's. */
  constructor(cwd = '.') {
    this.#cwd = cwd;
  }

  /** `runUnseen` must pass on no input or output. */
  async run(job: Job, plan: CommandPlan, run: RunPlan, runUnseen: RunPlan): Promise<Run> {
    const { context = '', python: source = '', args = [], cwd, env = {} } = job;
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
      };
      const limits = { ...plan.limits, timeoutMs: START_MS };
      await runUnseen(lending({ ...bare, limits, cwd: posix.resolve(WORKSPACE, this.#cwd) }, { context }));
    }
    const ran = await run(lending(plan, { context, source, args, env, cwd: cwd === undefined ? null : plan.cwd }));
    if (this.#alive.size >= CONTEXTS_PER_SESSION) this.#alive.clear();
    if (ran.outcome === 'exited') this.#alive.add(context);
    else this.#alive.delete(context);
    return ran;
  }
}

function lending(plan: CommandPlan, request: object): CommandPlan {
  const encoded = Buffer.from(JSON.stringify(request)).toString('base64');
  return { ...plan, argv: [plan.argv[0] ?? '', '-c', `${PROGRAM}\nlend('${encoded}')`] };
}
