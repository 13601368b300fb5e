import { isDeepStrictEqual } from 'node:util';
import type { Job } from '@execfleet/protocol';
import type { Rules } from '../context.ts';

/** How each of a job's secrets reaches it. */
export interface JobSecrets {
  env: Record<string, string>;
  /** The names of those whose values are in `env`. */
  revealed: string[];
}

export function secretsFor({ secrets = {} }: Job, rules: Rules): JobSecrets {
  const given: JobSecrets = { env: {}, revealed: [] };
  for (const [variable, name] of Object.entries(secrets)) {
    if (isInjected(name, rules)) given.env[variable] = `execfleet-placeholder-${name}`;
    else {
      given.env[variable] = rules.secrets.get(name) ?? '';
      given.revealed.push(name);
    }
  }
  return given;
}

/** A session can outlast a reload. It then sends the new value, or none if that is meant for another host or header. */
export function injectedValue(name: string, atStart: Rules, now: Rules): string | undefined {
  const isSame = isDeepStrictEqual(atStart.policy.secrets[name]?.inject, now.policy.secrets[name]?.inject);
  return isSame ? now.secrets.get(name) : undefined;
}

/** An injected secret is left out. Its job could print guesses, and learn the value from which of them are held back. */
export function valuesToMask(names: string[], rules: Rules): string[] {
  return names.flatMap((name) => (isInjected(name, rules) ? [] : (rules.secrets.get(name) ?? [])));
}

function isInjected(name: string, { policy }: Rules): boolean {
  return policy.secrets[name]?.inject !== undefined;
}
