// E2B's real SDKs, on a local fleet. They default to a public host, so they are loaded only once that cannot be reached.
import type { LocalFleetOptions } from 'execfleet/local';
import { vi } from 'vitest';
import { localFleet } from './fleet.ts';

const NOWHERE = 'http://127.0.0.1:9';
Object.assign(process.env, { E2B_API_URL: NOWHERE, E2B_SANDBOX_URL: NOWHERE, E2B_DOMAIN: 'localhost' });

export const e2b = await import('e2b');
export const interpreter = await import('@e2b/code-interpreter');
export const SDKS = [
  ['2.52', e2b],
  ['2.45', (await import('e2b-2.45')) as unknown as typeof e2b],
] as const;

/** The whole migration. */
export function pointAt(url = '', key = '') {
  vi.stubEnv('E2B_API_URL', url);
  vi.stubEnv('E2B_SANDBOX_URL', url);
  vi.stubEnv('E2B_API_KEY', key);
}

export const keyOf = (token: string) => `e2b_${Buffer.from(token).toString('hex')}`;

export async function e2bFleet(options: LocalFleetOptions = {}) {
  const fleet = await localFleet({ ...options, gateway: { dialects: ['e2b'], ...options.gateway } });
  pointAt(fleet.e2bUrl, fleet.e2bKey);
  return fleet;
}

export async function listAll<Item>(pages: { hasNext: boolean; nextItems(): Promise<Item[]> }) {
  const all: Item[] = [];
  while (pages.hasNext) all.push(...(await pages.nextItems()));
  return all;
}

/** Collects text, and lets a test wait for some of it. */
export function transcript() {
  const seen = { text: '' };
  const add = (piece: string | Uint8Array) => {
    seen.text += Buffer.from(piece).toString();
  };
  return Object.assign(seen, {
    add,
    until: (wanted: string) => vi.waitUntil(() => seen.text.includes(wanted), 30_000),
  });
}
