import { setTimeout as delay } from 'node:timers/promises';
import { DEFAULTS, ExecfleetError, isExecfleetError } from '@execfleet/protocol';
import type { Connection } from './connection.ts';

const RETRY_MS = 250;

/** For a reader that waits anyway: tries again for as long as an outage may last, and then gives `advice`. */
export async function throughOutages<Value>(
  { closed }: Connection,
  read: () => Promise<Value>,
  advice: string,
): Promise<Value> {
  for (const deadline = performance.now() + DEFAULTS.outagePatienceMs; ; await delay(RETRY_MS)) {
    try {
      return await read();
    } catch (error) {
      if (!isExecfleetError(error, 'unavailable') || error.details.lasting || closed.aborted) throw error;
      if (performance.now() > deadline) throw new ExecfleetError('unavailable', `${error.message}; ${advice}`);
    }
  }
}
