// What a model may do instead of what has failed. It only explains: the worker does the judging.
import { checkAgainstToken } from '@execfleet/policy/tokens';
import { type Claims, isExecfleetError, type JobError, MIB, parseJob, type Result } from '@execfleet/protocol';
import type { WorkspaceTool } from './tools.ts';

const AS_ARGUMENTS: Record<string, { name: string; unit: number }> = {
  'limits.timeoutMs': { name: 'timeout_s', unit: 1000 },
  'limits.memoryBytes': { name: 'memory_mb', unit: MIB },
};

/** `claims` is undefined for a token that does not say what it allows. */
export function adviceOn(result: Result, tools: WorkspaceTool[], claims: Claims | undefined): string | undefined {
  const { outcome, error } = result;
  if (outcome === 'timed_out' || outcome === 'cpu_limit') return 'Do less in one call, or raise timeout_s.';
  if (outcome === 'memory_limit') return 'Use less memory, or raise memory_mb.';
  if (error?.code === 'workspace_lost') return 'Its files have gone, and only the user can mend that.';
  if (outcome !== 'denied' || !error) return undefined;
  return `Nothing was run. ${alternativeTo(error, tools, claims)}`;
}

function alternativeTo(error: JobError, tools: WorkspaceTool[], claims: Claims | undefined): string {
  const argument = AS_ARGUMENTS[error.field ?? ''];
  if (argument) {
    const ceiling = Number(/ceiling of (\d+)/.exec(error.message)?.[1]);
    return `Allowed instead: ${ceiling ? `${argument.name} up to ${ceiling / argument.unit}` : `a lower ${argument.name}`}.`;
  }
  switch (error.code) {
    case 'invalid_args':
      return 'Allowed instead: the same call with that put right. File tools take paths in /workspace.';
    case 'guard_blocked':
      return 'Allowed instead: commands that keep to that rule. If the task cannot be done so, tell the user; do not work around it.';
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
      return 'No call will work until the user has mended that.';
  }
}

function isUsable({ prepare, sample }: WorkspaceTool, claims: Claims): boolean {
  try {
    checkAgainstToken(parseJob({ ...prepare(sample).job, workspace: 'any' }), claims);
    return true;
  } catch (error) {
    if (isExecfleetError(error)) return false;
    throw error;
  }
}
