import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { type DrainStatus, parseOrThrow } from '@execfleet/protocol';
import { throughOutages } from '@execfleet/runtime';
import { z } from 'zod';
import type { Transport } from '../transport/transport.ts';
import { drainOptionsSchema, readOptions } from './call-options.ts';

const POLL_MS = 200;

export async function drain(transport: Transport, given: unknown, options: unknown): Promise<DrainStatus> {
  const { signal, onProgress } = readOptions(drainOptionsSchema, options);
  const [node, request] = [parseOrThrow(z.string().min(1), given, "the node's id"), randomUUID()];
  for (;;) {
    const status = await throughOutages(() => transport.drain(node, request), 'drain again when it is back', signal);
    if (status.done) return status;
    onProgress?.(status);
    await delay(POLL_MS);
    signal?.throwIfAborted();
  }
}
