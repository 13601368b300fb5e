// When a file was last modified. `make` compares nanoseconds, which a Date cannot hold, so these travel as text.
import { z } from 'zod';

export const NS_PER_MS = 1_000_000n;
const NS_PER_S = 1_000_000_000n;
const LATEST_NS = BigInt(Date.UTC(10_000, 0)) * NS_PER_MS - 1n;

const WRITTEN = /^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(?:(:\d\d)(?:[.,](\d{1,9}))?)? ?([Zz]|[+-]\d\d(?::?\d\d)?)$/;

export const TIME_PROBLEM = 'must be a time from 1970 on, in ISO 8601 with a zone, such as "2026-01-31T12:00:00Z"';

export const fileTimeSchema = z.string().refine((text) => parseFileTime(text) !== undefined, TIME_PROBLEM);

/** Nanoseconds since 1970, or undefined if the text is not an unambiguous time in range. */
export function parseFileTime(text: string): bigint | undefined {
  const [, day, minute, second = ':00', fraction = '', zone = ''] = WRITTEN.exec(text) ?? [];
  const offset = zone.length === 1 ? 'Z' : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}`;
  const ms = Date.parse(`${day}T${minute}${second}${offset}`);
  if (day === undefined || !(ms >= 0)) return undefined;
  // Date.parse takes 30 February for a day in March.
  if (Number(day.slice(8)) > 28 && new Date(day).getUTCDate() !== Number(day.slice(8))) return undefined;
  const ns = BigInt(ms) * NS_PER_MS + BigInt(fraction.padEnd(9, '0'));
  return ns <= LATEST_NS ? ns : undefined;
}

/** As `toISOString` does, with more digits if they are needed. A time before 1970 or after 9999 becomes that bound. */
export function formatFileTime(ns: bigint): string {
  const bounded = ns < 0n ? 0n : ns > LATEST_NS ? LATEST_NS : ns;
  const finer = String(bounded % NS_PER_MS).padStart(6, '0');
  return `${new Date(Number(bounded / NS_PER_MS)).toISOString().slice(0, -1)}${finer.replace(/(000)+$/, '')}Z`;
}

export function fromTimespec(seconds: string, nanoseconds: string): bigint {
  return BigInt(seconds) * NS_PER_S + BigInt(nanoseconds);
}

export function toTimespec(ns: bigint): [seconds: bigint, nanoseconds: bigint] {
  return [ns / NS_PER_S, ns % NS_PER_S];
}
