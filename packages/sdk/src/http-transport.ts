import { setTimeout as delay } from 'node:timers/promises';
import {
  DEFAULTS,
  type ErrorCode,
  fleetStatusSchema,
  isExecfleetError,
  type JobStatus,
  jobStatusSchema,
  type Result,
  resultSchema,
  revocationSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import { type Call, GatewayLink } from './gateway-link.ts';
import { requireToken } from './settings.ts';
import type { Accepted, Transport } from './transport.ts';

/** Under the 30 s after which many proxies give up on a request. */
const HOLD_S = 25;
/** Short, since a submission is not broken off: it might have been accepted. */
const ROOM_HOLD_S = 1;
const RETRY_MS = 250;

const acceptedSchema = z.object({ id: z.string() });

export async function openHttpTransport(url: string, ownToken: string | undefined): Promise<Transport> {
  const link = new GatewayLink(url);
  await link.json('/ready', z.object({ status: z.literal('ready') }), {});
  const own = (): string => requireToken({ token: ownToken });

  function read(id: string, call: Call, waitS = 0): Promise<JobStatus> {
    return link.json(`${pathOf(id)}?wait=${waitS}`, jobStatusSchema, { ...call, heldMs: waitS * 1000 });
  }

  async function result(id: string, call: Call): Promise<Result> {
    for (let failingSince: number | undefined; ; ) {
      try {
        const status = await read(id, call, HOLD_S);
        if (status.state === 'finished') return status.result;
        failingSince = undefined;
      } catch (error) {
        failingSince ??= performance.now();
        const patient = performance.now() - failingSince < DEFAULTS.outagePatienceMs;
        if (!isPassing(error, 'unavailable') || link.closed || !patient) throw error;
        await delay(RETRY_MS);
      }
    }
  }

  function accepted(id: string, token: string): Accepted {
    return {
      id,
      result: (signal) => result(id, { token, signal }),
      requestCancel: () => link.json(`${pathOf(id)}/cancel`, jobStatusSchema, { token, body: {} }),
    };
  }

  return {
    async submit(job, { token, waitForRoom, signal }) {
      const waitS = waitForRoom ? ROOM_HOLD_S : 0;
      for (;;) {
        signal?.throwIfAborted();
        try {
          const call = { token, body: job, heldMs: waitS * 1000 };
          const { id } = await link.json(`/v1/jobs?waitForRoom=${waitS}`, acceptedSchema, call);
          return accepted(id, token);
        } catch (error) {
          if (!waitForRoom || !isPassing(error, 'queue_full')) throw error;
        }
      }
    },
    job: (id) => accepted(id, own()),
    revoke: async (tokenId) => link.json('/v1/revocations', revocationSchema, { token: own(), body: { tokenId } }),
    inspect: async (id) => read(id, { token: own() }),
    status: async () => link.json('/v1/status', fleetStatusSchema, { token: own() }),
    async *audit({ from = 1, follow = false, signal } = {}) {
      yield* link.events(`/v1/audit?from=${Math.max(from, 1)}&follow=${follow}`, { token: own(), signal });
    },
    async *results({ follow = false, signal } = {}) {
      for await (const json of link.events(`/v1/results?follow=${follow}`, { token: own(), signal })) {
        yield resultSchema.parse(JSON.parse(json));
      }
    },
    close: () => link.close(),
  };
}

function pathOf(id: string): string {
  // A URL would resolve an id of dots as a path.
  return `/v1/jobs/${encodeURIComponent(id.toWellFormed()).replace(/^\.*$/, '-')}`;
}

function isPassing(error: unknown, code: ErrorCode): boolean {
  return isExecfleetError(error, code) && !error.details.lasting;
}
