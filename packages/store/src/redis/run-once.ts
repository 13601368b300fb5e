import { randomUUID } from 'node:crypto';
import type { StoreContext } from '../context.ts';
import type { ScriptArgs, ScriptName } from './scripts.ts';

/**
 * Runs a script whose first argument is a nonce. Its marker must outlast an outage, but is not in Redis's budget, so
 * for events that jobs can cause at will it is released as soon as the answer has come.
 */
export async function runOnce(
  { script, replicated }: StoreContext,
  name: ScriptName,
  ...args: ScriptArgs
): Promise<unknown> {
  const nonce = randomUUID();
  const reply = await replicated(name, nonce, ...args);
  script('releaseNonce', nonce).catch(() => {});
  return reply;
}
