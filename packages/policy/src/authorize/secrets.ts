import {
  type Claims,
  covers,
  ExecfleetError,
  headerValueSchema,
  hostRuleOf,
  type Injection,
  type Job,
  KIB,
  quote,
  samplesOf,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';
import { readTextFile } from '../policy/text-file.ts';

export const ANY_SECRET = '*';

/** Masking anything shorter would garble ordinary output. */
const VALUE_BYTES = { min: 4, max: 16 * KIB };

export function checkTokenSecrets({ secrets = {} }: Job, { secrets: granted = [] }: Claims): void {
  for (const [variable, name] of Object.entries(secrets)) {
    if (granted.includes(name) || granted.includes(ANY_SECRET)) continue;
    throw refusal(variable, `the token does not grant that secret; use one issued with --secret`);
  }
}

export function checkPolicySecrets({ secrets = {} }: Job, policy: Policy): void {
  for (const [variable, name] of Object.entries(secrets)) {
    if (!Object.hasOwn(policy.secrets, name)) throw refusal(variable, "the policy's secrets have none of that name");
  }
}

/** Those of a job's secrets that the proxy sends for it. */
export function injectionsFor(secrets: Job['secrets'], policy: Policy): Injection[] {
  const injections: Injection[] = [];
  for (const [variable, secret] of Object.entries(secrets ?? {})) {
    const inject = policy.secrets[secret]?.inject;
    if (!inject || injections.some((each) => each.secret === secret)) continue;
    const [rule, header] = [hostRuleOf(inject.host), inject.header.toLowerCase()];
    const isRival = (other: Injection): boolean =>
      other.header === header && samplesOf(rule).some((sample) => covers(other.rule, sample));
    if (injections.some(isRival))
      throw refusal(variable, "another of the job's secrets sets the same header for the same host");
    injections.push({ secret, rule, header, prefix: inject.prefix });
  }
  return injections;
}

/** Loads every secret when a worker starts, so that a missing one fails then and not in each job. */
export function loadSecrets({ secrets }: Policy, env: NodeJS.ProcessEnv): Map<string, string> {
  const values = new Map<string, string>();
  for (const [name, { file, env: variable = '', inject }] of Object.entries(secrets)) {
    const what = `the secret ${quote(name)}`;
    // An editor or `echo` ends a file with a newline that is no part of the value.
    const value = file ? readTextFile(file, what, "fix the policy's secrets").replace(/\n+$/, '') : env[variable];
    const refuse = (problem: string) => new ExecfleetError('invalid_args', `${what} ${problem}`, { field: 'secrets' });
    if (value === undefined) throw refuse(`comes from the variable ${variable}, which is not set`);
    const bytes = Buffer.byteLength(value);
    if (bytes < VALUE_BYTES.min || bytes > VALUE_BYTES.max || value.includes('\0')) {
      throw refuse(`must be text of ${VALUE_BYTES.min} to ${VALUE_BYTES.max} bytes, with no NUL character`);
    }
    if (inject && !headerValueSchema.safeParse(value).success)
      throw refuse('goes in a header, so it must be printable ASCII on one line');
    // A server would trim it, and what it sent back would then not be masked.
    if (inject && value !== value.trim()) throw refuse('goes in a header, so it must not start or end with a space');
    values.set(name, value);
  }
  return values;
}

// The name is left out: someone may have put the value itself there, and a refusal is audited.
function refusal(variable: string, problem: string): ExecfleetError {
  return new ExecfleetError('permission_denied', `secrets[${quote(variable)}] is not allowed: ${problem}`, {
    field: 'secrets',
  });
}
