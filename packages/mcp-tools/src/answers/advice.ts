// Advice to a model on what to try after a failure. This only explains: the worker decides what is allowed.
import { checkAgainstToken } from '@execfleet/policy/tokens';
import {
  type Claims,
  describeBackgroundKilled,
  describeLimitHit,
  formatBytes,
  isExecfleetError,
  type JobError,
  MIB,
  parseJob,
  type Result,
} from '@execfleet/protocol';
import { CANCEL_AFTER_MS, DEFAULT_TIMEOUT_MS } from '../calls/call-times.ts';
import { OTHER_LIMITS } from '../tools/commands.ts';
import type { WorkspaceTool } from '../tools/tool.ts';

export const SESSION_STATE = 'its background commands, directory, variables and /tmp';

const AS_ARGUMENTS: Record<string, { name: string; unit: number }> = {
  'limits.timeoutMs': { name: 'timeout_s', unit: 1000 },
  'limits.memoryBytes': { name: 'memory_mb', unit: MIB },
  ...Object.fromEntries(OTHER_LIMITS.map((name) => [`limits.${name}`, { name: `limits.${name}`, unit: 1 }])),
};

/** Alternatives for the guard rules that refuse only one way of writing something. The other rules have none. */
const ALTERNATIVES = new Map([
  ['command-substitution', 'running the inner command first, and using what it prints'],
  ['variable-expansion', 'a plain $NAME'],
  ['dynamic-command', "the program's name, written out"],
  ['heredoc', 'the stdin argument, or write_file'],
  ['rm-force', 'rm with named files and no -r or -f, and rmdir'],
  ['chmod', 'write_file with executable'],
  ['source', 'a program by its path, such as venv/bin/python'],
  ['unparsable', 'the same with its syntax put right, or a shorter script'],
  ['sudo', 'the same without it; jobs have no root'],
  ['pipe-to-shell', 'the commands themselves, written out'],
  ['kill', 'a plain kill, or stop_command'],
  ['npm-global', 'installing into /workspace'],
  ['pip-user', 'a virtual environment in /workspace'],
  ['system-packages', 'the programs that are installed'],
  ['outside-workspace', 'paths in the workspace'],
  ['path-traversal', 'paths in the workspace, without ".."'],
]);

/** `claims` is undefined for a token that does not say what it allows. */
export function* adviceOn(
  result: Result,
  tools: WorkspaceTool[],
  claims: Claims | undefined,
): Generator<string | undefined> {
  const { limitsHit = [], backgroundKilled, provenance } = result;
  // These come first, since such a limit is often why the job then timed out.
  for (const name of limitsHit) {
    const remark = describeLimitHit(name, provenance.limits, formatBytes);
    yield `${remark.charAt(0).toUpperCase()}${remark.slice(1)}. Use less${orRaise(name, result, claims)}`;
  }
  if (backgroundKilled)
    yield `${describeBackgroundKilled(backgroundKilled)}. No process outlives its call, so start it and use it in the same call.`;
  yield adviceOnOutcome(result, tools, claims);
}

/** For a job that was cancelled so that its call could be answered in time. */
export function adviceOnOverdue({ attempt }: Pick<Result, 'attempt'>): string {
  const why = `${CANCEL_AFTER_MS / 1000} s after it was made, since clients wait little longer`;
  return attempt === 0
    ? `Nothing was run. The call was given up ${why}; other jobs were ahead of it. Make it again.`
    : `The call was stopped ${why}; it may have waited for other jobs first. Make one call at a time, or do less in one.`;
}

function orRaise(limit: string, { provenance }: Result, claims: Claims | undefined): string {
  const valueIn = (limits: object | null | undefined): unknown => new Map(Object.entries(limits ?? {})).get(limit);
  const argument = AS_ARGUMENTS[`limits.${limit}`];
  return argument && valueIn(claims?.limits) !== valueIn(provenance.limits) ? `, or raise ${argument.name}.` : '.';
}

function adviceOnOutcome(result: Result, tools: WorkspaceTool[], claims: Claims | undefined): string | undefined {
  const { outcome, error, provenance } = result;
  if (outcome === 'timed_out') {
    const isLong = provenance.limits?.timeoutMs === DEFAULT_TIMEOUT_MS;
    return `Do less in one call${orRaise('timeoutMs', result, claims)}${isLong ? ' Many clients give up on a call after 60 s.' : ''}`;
  }
  if (outcome === 'cpu_limit') return `Do less in one call${orRaise('cpuMs', result, claims)}`;
  if (outcome === 'memory_limit') return `Use less memory${orRaise('memoryBytes', result, claims)}`;
  if (error?.code === 'session_lost')
    return `${result.attempt === 0 ? 'Nothing was run. ' : ''}The sandbox has ended, and with it ${SESSION_STATE}. Files in /workspace remain. The next call starts a new one.`;
  if (error?.field === 'cwd' && outcome !== 'denied')
    return 'Nothing was run. Without cwd, the next call starts in /workspace.';
  if (error?.code === 'too_large') return 'Take a part of it, if need be with a command such as head or find.';
  if (error?.code === 'workspace_lost') return 'Its files have gone, and only the user can fix that.';
  if (outcome !== 'denied' || !error) return undefined;
  return `Nothing was run. ${alternativeTo(error, tools, claims)}`;
}

function alternativeTo(error: JobError, tools: WorkspaceTool[], claims: Claims | undefined): string {
  if (error.field === 'workspace' && !error.capability)
    return 'Every tool needs a workspace, and only the user can grant one.';
  const argument = AS_ARGUMENTS[error.field ?? ''];
  if (argument && error.code === 'permission_denied') {
    const ceiling = Number(/ceiling of (\d+)/.exec(error.message)?.[1]);
    return `Allowed instead: ${ceiling ? `${argument.name} up to ${ceiling / argument.unit}` : `a lower ${argument.name}`}.`;
  }
  switch (error.code) {
    case 'invalid_args':
      return 'Allowed instead: the same call with that put right.';
    case 'guard_blocked': {
      const other = ALTERNATIVES.get(error.rule ?? '');
      return `Allowed instead: ${other ?? 'commands that do not do that; if the task needs it, tell the user'}.`;
    }
    case 'fs_denied': {
      const grants = claims?.fs.map(({ prefix, mode }) => `${prefix} (${mode === 'r' ? 'read' : 'read and write'})`);
      return `Allowed instead, as far as the policy agrees: ${grants?.join(', ') || 'the paths that the token grants'}.`;
    }
    case 'permission_denied': {
      if (!claims) return 'The other tools may be allowed, and the user can grant more.';
      const usable = tools.filter((tool) => isUsable(tool, claims)).map(({ definition }) => definition.name);
      return `Allowed by the token: ${usable.join(', ') || 'none of these tools'}. Only the user can grant more.`;
    }
    case 'queue_full':
      return error.lasting ? 'Only the user can make room.' : 'Allowed instead: the same call, a little later.';
    default:
      return 'No call will work until the user has fixed that.';
  }
}

function isUsable({ prepare, sample }: WorkspaceTool, claims: Claims): boolean {
  try {
    const { job, next } = prepare(sample);
    checkAgainstToken(parseJob({ ...job, workspace: 'any' }), claims);
    // What follows a read is a write.
    if (next) return claims.caps.includes('FilesystemWrite');
    return true;
  } catch (error) {
    if (isExecfleetError(error)) return false;
    throw error;
  }
}
