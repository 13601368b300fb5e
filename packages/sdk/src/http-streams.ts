import { setTimeout as delay } from 'node:timers/promises';
import { DEFAULTS, isPassing, OUTAGE_RETRY_MS, type Page, type StreamName } from '@execfleet/protocol';
import type { GatewayLink } from './gateway-link.ts';
import type { Reading } from './replay.ts';

/** A stream that is followed goes on where it was cut, through this gateway's address, for as long as an outage may last. */
export async function* readOverHttp(
  link: GatewayLink,
  token: string,
  stream: StreamName,
  reading: Reading,
): AsyncGenerator<Page, void> {
  const { signal, showHoles: _, ...selection } = reading;
  for (let failingSince: number | undefined; ; await delay(OUTAGE_RETRY_MS)) {
    const given = Object.entries(selection).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, String(value)] as [string, string]],
    );
    try {
      for await (const { event, id, data } of link.events(`/v1/${stream}?${new URLSearchParams(given)}`, {
        token,
        signal,
      })) {
        failingSince = undefined;
        selection.after = Number(id);
        yield { entries: event === 'position' ? [] : [{ seq: Number(id), json: data }], next: selection.after + 1 };
      }
      return;
    } catch (error) {
      failingSince ??= performance.now();
      const isPatient = reading.follow && performance.now() - failingSince < DEFAULTS.outagePatienceMs;
      if (!isPatient || !isPassing(error, 'unavailable')) throw error;
    }
  }
}
