// The jobs that a back end runs at start-up to verify its isolation. They use shell built-ins only, and so need no
// other program.
import {
  type CommandPlan,
  DEFAULT_LIMITS,
  ExecfleetError,
  type HostFacts,
  type Isolation,
  type Limits,
  MIB,
  type Mount,
  SYSTEM_DIRECTORIES,
} from '@execfleet/protocol';
import { CONTROLLERS } from '../cgroup/parent.ts';
import { Lease } from '../lease.ts';
import type { Run, Sandbox } from '../sandbox.ts';
import { cgroupRemedyFor } from './remedies.ts';

const SHOW_LAYERS = 'while read -r line; do echo "$line"; done < /proc/self/status; test -w / || echo read-only';
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
const USE_64_MIB = 'text=x; while [ ${#text} -lt 60000000 ]; do text=$text$text; done';

const EVIDENCE = {
  'a PID namespace': /^PPid:\t1$/m,
  'a uid other than root': /^Uid:\t[1-9]/m,
  'dropped capabilities': /^CapPrm:\t0+\nCapEff:\t0+\nCapBnd:\t0+$/m,
  // gVisor has no such line. The launcher has failed already if the call did.
  no_new_privs: /^(?=.*\nSeccomp:)(?!.*\nNoNewPrivs:\t0)/s,
  seccomp: /^Seccomp:\t2$/m,
  'a read-only root': /^read-only$/m,
};

/** The layers of isolation that the probe has confirmed from inside a sandbox. */
export const PROBED_LAYERS = Object.keys(EVIDENCE);

export type Probed = Pick<Sandbox, 'host' | 'run'>;

/**
 * Runs a sandbox and throws, with remedies, unless it shows every layer of isolation. `more` is extra shell code to run
 * in it.
 */
export async function probe(
  sandbox: Probed,
  remedies: (fault: string) => string[],
  more = ':',
  changes: Partial<CommandPlan> = {},
): Promise<Run> {
  const run = await runProbePlan(sandbox, { ...planOf(sandbox.host, `${SHOW_LAYERS}; ${more}`), ...changes });
  const { outcome, exitCode, error, stdout, stderr } = run;
  const unseen = Object.entries(EVIDENCE).flatMap(([layer, sign]) => (sign.test(stdout.text) ? [] : [layer]));
  if (exitCode === 0 && unseen.length === 0) return run;

  const fault =
    error?.message ??
    (exitCode === 0 ? `the probe ran without ${unseen.join(', ')}` : `the probe ${outcome}: ${stderr.text}`);
  throw cannotIsolate(fault, remedies(fault));
}

/** Also keeps the fault and the remedies as separate fields, for `execfleet doctor`. */
export class IsolationError extends ExecfleetError {
  readonly fault: string;
  readonly remedies: string[];

  constructor(fault: string, remedies: string[]) {
    super('sandbox_unavailable', [fault, ...remedies].join('; '));
    this.fault = fault;
    this.remedies = remedies;
  }
}

export function cannotIsolate(fault: string, remedies: string[]): IsolationError {
  return new IsolationError(`this host cannot isolate jobs: ${fault}`, remedies);
}

/** Returns a warning about missing cgroup controllers if the operator has accepted that, and throws otherwise. */
export function cgroupWarnings(isolation: Isolation, isAccepted: boolean | undefined): string[] {
  const missing = CONTROLLERS.filter((controller) => !isolation.controllers.includes(controller));
  if (missing.length === 0) return [];
  const fault = `no cgroup can limit jobs' ${missing.join(', ')} here`;
  const remedy = cgroupRemedyFor(isolation);
  if (isAccepted) return [`${fault}; ${remedy}`];
  throw new IsolationError(fault, [remedy, 'or accept that with --allow-missing cgroup']);
}

/** Runs a job that allocates four times its memory limit, and returns the outcome. */
export async function probeMemoryLimit(sandbox: Probed): Promise<Run['outcome']> {
  return (await runProbePlan(sandbox, planOf(sandbox.host, USE_64_MIB, { memoryBytes: 16 * MIB }))).outcome;
}

export function runProbePlan({ run }: Probed, plan: CommandPlan): Promise<Run> {
  return run(plan, new Lease(10 * DEFAULT_LIMITS.timeoutMs), { audit: async () => {} });
}

/** For a script of the fleet's own, which needs no token. */
export function planOf({ links }: HostFacts, script: string, limits: Partial<Limits> = {}): CommandPlan {
  const system = SYSTEM_DIRECTORIES.filter((path) => !links.has(path));
  return {
    kind: 'argv',
    subject: '',
    argv: ['/bin/sh', '-c', script],
    program: { path: '/bin/sh', realPath: '/bin/sh' },
    cwd: '/',
    env: {},
    limits: { ...DEFAULT_LIMITS, cpuMs: DEFAULT_LIMITS.timeoutMs, fileBytes: 0, scratchBytes: MIB, ...limits },
    mounts: system.map((path): Mount => ({ path, kind: 'system', area: path, writable: false })),
    capabilities: [],
    requiredCapabilities: [],
  };
}
