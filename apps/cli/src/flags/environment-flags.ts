import { ExecfleetError, quote } from '@execfleet/protocol';
import type { Job } from '@execfleet/sdk';

export interface EnvironmentFlags {
  cwd?: string;
  env?: string[];
  secret?: string[];
}

export function environmentFrom({ cwd, env, secret }: EnvironmentFlags): Pick<Job, 'cwd' | 'env' | 'secrets'> {
  return { cwd, env: assignments('--env', 'value', env), secrets: assignments('--secret', 'secret', secret) };
}

function assignments(flag: string, what: string, given: string[] | undefined): Record<string, string> | undefined {
  const pairs = given?.map((assignment) => {
    const equals = assignment.indexOf('=');
    if (equals < 0) throw new ExecfleetError('invalid_args', `${flag} must be NAME=${what}, not ${quote(assignment)}`);
    return [assignment.slice(0, equals), assignment.slice(equals + 1)];
  });
  return pairs && Object.fromEntries(pairs);
}
