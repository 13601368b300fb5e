import { z } from 'zod';
import { quote } from './text.ts';

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;
export const DAY_MS = 86_400_000;

type Units = ReadonlyMap<string, number>;

// As in Docker, m, MB and MiB all mean 2^20.
const BYTE_UNITS: Units = new Map([
  ['', 1],
  ['b', 1],
  ...['k', 'm', 'g', 't'].flatMap((prefix, index) =>
    ['', 'b', 'i', 'ib'].map((suffix): [string, number] => [prefix + suffix, KIB ** (index + 1)]),
  ),
]);

const TIME_UNITS = { ms: 1, s: 1000, sec: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: DAY_MS };

const WRITTEN = /^(?<amount>[+-]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?)\s?(?<unit>[a-z]{0,3})$/i;

interface Range {
  min: number;
  max: number;
}

/** A number of bytes, or text such as `512m`. A fraction of a byte is rounded. */
export function byteSize(range: Range) {
  return quantity(BYTE_UNITS, range, 'a size in bytes, or one such as "512m"', formatBytes, rounded);
}

/** Milliseconds, from text such as `30s`, or from a bare number that counts `bareUnit`s. A fraction of one is rounded. */
export function duration(range: Range, bareUnit: 'ms' | 's' = 'ms') {
  const units = new Map([...Object.entries(TIME_UNITS), ['', TIME_UNITS[bareUnit]]]);
  const bare = bareUnit === 's' ? 'seconds' : 'milliseconds';
  return quantity(units, range, `a number of ${bare}, or a time such as "30s"`, (ms) => `${ms} ms`, rounded);
}

export function count(range: Range) {
  return quantity(new Map([['', 1]]), range, 'a whole number', String, (value) =>
    Number.isInteger(value) ? value : undefined,
  );
}

export function fraction(range: Range) {
  return quantity(new Map([['', 1]]), range, 'a number', String, (value) => value);
}

export function formatBytes(bytes: number): string {
  for (const [name, size] of Object.entries({ GiB: GIB, MiB: MIB, KiB: KIB })) {
    if (bytes >= size && bytes % size === 0) return `${bytes / size} ${name}`;
  }
  return `${bytes} bytes`;
}

/** For a size that was measured, and not chosen. */
export function formatRoughBytes(bytes: number): string {
  return bytes < MIB ? `${Math.ceil(bytes / KIB)} KiB` : `${(bytes / MIB).toFixed(1)} MiB`;
}

function quantity(
  units: Units,
  { min, max }: Range,
  expected: string,
  format: (value: number) => string,
  fit: (value: number) => number | undefined,
) {
  const refusal = (input: unknown): string => `must be ${expected}, not ${quote(input)}`;
  return z.union([z.number(), z.string()], { error: ({ input }) => refusal(input) }).transform((input, context) => {
    const exact = inBaseUnits(input, units);
    const value = exact === undefined ? undefined : fit(exact);
    if (value === undefined) context.addIssue(refusal(input));
    else if (value < min || value > max) {
      context.addIssue(`must be from ${format(min)} to ${format(max)}, not ${quote(input)}`);
    }
    return value ?? z.NEVER;
  });
}

function inBaseUnits(input: number | string, units: Units): number | undefined {
  const written = typeof input === 'number' ? { amount: input, unit: '' } : WRITTEN.exec(input.trim())?.groups;
  const { amount, unit = '' } = written ?? {};
  const scale = units.get(unit.toLowerCase());
  return amount === undefined || scale === undefined ? undefined : Number(amount) * scale;
}

// Never to 0, which for some settings means "none" or "the default".
function rounded(value: number): number {
  return Math.round(value) || Math.sign(value);
}
