// Whether a sandbox has a language's programs, and the policy lets jobs run them. Nothing is run to find out.
import {
  CAPABILITIES,
  type Claims,
  contains,
  type OfferedLanguage,
  type PathResolver,
  WORKSPACE,
} from '@execfleet/protocol';
import { authorize } from '../authorize/authorize.ts';
import type { Policy } from '../policy/policy.ts';
import { ANY_PROGRAM } from '../policy/policy-schema.ts';
import { EXEC_TOOL } from '../tokens/claims.ts';
import type { Toolchain } from './language-table.ts';

/** Stands for a token that is granted all that the policy offers. No job is run with it. */
const EVERYTHING: Claims = {
  ...{ jti: 'languages', sub: 'languages', aud: 'languages', exp: 0, tools: [EXEC_TOOL] },
  caps: [...CAPABILITIES],
  fs: [{ prefix: '/', mode: 'rw' }],
};

export type Finding = { offered: OfferedLanguage } | { problem: string };

/** `sandbox` must be in the toolchains' image, if they have one. */
export async function findToolchain(toolchains: Toolchain[], policy: Policy, sandbox: PathResolver): Promise<Finding> {
  const problems: string[] = [];
  for (const { needs, ...toolchain } of toolchains) {
    const { compile = [], run, image } = toolchain;
    let problem: string | undefined;
    for (const program of new Set([...compile.slice(0, 1), ...run.slice(0, 1)]))
      problem ??= await whyNotRun(program, image, policy, sandbox);
    // A job does not start these itself, so they need not be among the policy's commands.
    const anyCommand = { ...policy, commands: [{ name: ANY_PROGRAM, capabilities: [] }] };
    for (const program of needs) problem ??= await whyNotRun(program, image, anyCommand, sandbox);
    if (problem === undefined) return { offered: { ...toolchain, ceilings: { ...policy.ceilings } } };
    problems.push(problem);
  }
  return { problem: [...new Set(problems)].join(', and ') };
}

async function whyNotRun(
  program: string,
  image: string | undefined,
  policy: Policy,
  sandbox: PathResolver,
): Promise<string | undefined> {
  const verdict = await authorize({ argv: [program], image }, EVERYTHING, policy, sandbox);
  if (!verdict.allowed)
    return verdict.error.allowedCommands ? `${program} is not among the policy's commands` : verdict.error.message;
  const isThere = verdict.plan.kind === 'argv' && verdict.plan.program.file !== undefined;
  return isThere || contains(WORKSPACE, program) ? undefined : `${program} is not installed`;
}
