import { setTimeout as delay } from 'node:timers/promises';
import { isTransient } from '@execfleet/runtime';

const PAUSES_MS = [100, 500];

/** A store closes idle connections, and S3 refuses an occasional request. Neither is an outage. */
export async function withRetries<Value>(request: () => Promise<Value>): Promise<Value> {
  for (const pauseMs of PAUSES_MS) {
    try {
      return await request();
    } catch (error) {
      if (!isTransient(error, 'unavailable')) throw error;
      await delay(pauseMs);
    }
  }
  return request();
}
