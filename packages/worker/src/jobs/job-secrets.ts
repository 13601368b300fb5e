import type { Job } from '@execfleet/protocol';
import type { Rules } from '../context.ts';

/** How each of a job's secrets reaches it. */
export interface JobSecrets {
  env: Record<string, string>;
  /** The names of those whose values are in `env`. */
  revealed: string[];
  /** The values that only the proxy has, by name. */
  injected: Map<string, string>;
}

export function secretsFor({ secrets = {} }: Job, rules: Rules): JobSecrets {
  const given: JobSecrets = { env: {}, revealed: [], injected: new Map() };
  for (const [variable, name] of Object.entries(secrets)) {
    const value = rules.secrets.get(name) ?? '';
    given.env[variable] = isInjected(name, rules) ? `execfleet-placeholder-${name}` : value;
    if (isInjected(name, rules)) given.injected.set(name, value);
    else given.revealed.push(name);
  }
  return given;
}

/** An injected secret is left out. Its job could print guesses, and learn the value from which of them are held back. */
export function valuesToMask(names: string[], rules: Rules): string[] {
  return names.flatMap((name) => (isInjected(name, rules) ? [] : (rules.secrets.get(name) ?? [])));
}

function isInjected(name: string, { policy }: Rules): boolean {
  return policy.secrets[name]?.inject !== undefined;
}
