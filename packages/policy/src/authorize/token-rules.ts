import {
  type Capability,
  type Claims,
  capabilityForMethod,
  commandOf,
  commandsOfStep,
  ExecfleetError,
  errorInStep,
  isExecfleetError,
  type Job,
  type JobStep,
  nameOfStep,
  quote,
} from '@execfleet/protocol';
import { EXEC_TOOL } from '../tokens/claims.ts';
import { checkCeilings } from './choose-limits.ts';
import { requireFileCapabilities } from './file-plan.ts';
import { checkTokenImage } from './images.ts';
import { requireCapability } from './require-capability.ts';
import { checkTokenSecrets } from './secrets.ts';

// These make an allowlisted program run code of the job's choosing before its own.
const LOADER_VARIABLE = /^(LD_.*|GCONV_PATH|GLIBC_TUNABLES|BASH_ENV)$/;

/**
 * The rules that need only the job and its token, so that a producer can apply them too.
 * Throws the refusal, or returns the capabilities that the job uses.
 */
export function checkAgainstToken(job: Job, claims: Claims): Capability[] {
  if (!claims.tools.includes(EXEC_TOOL) && !claims.tools.includes('*')) {
    throw new ExecfleetError(
      'permission_denied',
      `the token's tools must include "${EXEC_TOOL}" or "*" to run anything`,
    );
  }
  checkCeilings(job.limits ?? {}, claims.limits ?? {}, 'token');

  checkTokenSecrets(job, claims);
  checkTokenImage(job.image, claims);

  const used = requireFileCapabilities(job, claims);
  if (job.shell !== undefined) used.push(requireCapability(claims, 'ShellExecute', 'a shell job'));
  for (const capability of job.user === 'root' ? (['ShellExecute', 'FilesystemWrite'] as const) : [])
    used.push(requireCapability(claims, capability, 'the user root'));
  if (job.python !== undefined) used.push(requireCapability(claims, 'PythonExec', 'a python job'));
  for (const { method } of job.http ? [job.http] : (job.requests ?? [])) {
    used.push(requireCapability(claims, capabilityForMethod(method), `a ${method} request`));
  }
  const loaderVariable = Object.keys({ ...job.env, ...job.secrets }).find((name) => LOADER_VARIABLE.test(name));
  if (loaderVariable) used.push(requireCapability(claims, 'ShellExecute', `setting ${quote(loaderVariable)}`));
  return job.steps ? [...new Set([...used, ...job.steps.flatMap((step, at) => checkStep(step, at, claims))])] : used;
}

function checkStep(step: JobStep, at: number, claims: Claims): Capability[] {
  const { stdout, checker } = step.expect ?? {};
  return commandsOfStep(step, at).flatMap(([field, command]) => {
    try {
      const used = checkAgainstToken({ ...commandOf(command), limits: command.limits }, claims);
      if (command === checker) used.push(requireCapability(claims, 'FilesystemWrite', 'a checker'));
      if (stdout && 'blob' in stdout) used.push(requireCapability(claims, 'FilesystemRead', 'reading blobs'));
      return used;
    } catch (error) {
      throw isExecfleetError(error) ? errorInStep(error, nameOfStep(step, at), field) : error;
    }
  });
}
