import { printable } from '@execfleet/protocol/text';

const LOCALE = 'en-GB';
const whole = new Intl.NumberFormat(LOCALE);
const rough = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const clock = { hour: '2-digit', minute: '2-digit', second: '2-digit' } as const;
const TIMES = {
  minute: new Intl.DateTimeFormat(LOCALE, { hour: '2-digit', minute: '2-digit' }),
  second: new Intl.DateTimeFormat(LOCALE, clock),
  milli: new Intl.DateTimeFormat(LOCALE, { ...clock, fractionalSecondDigits: 3 }),
  day: new Intl.DateTimeFormat(LOCALE, { ...clock, day: 'numeric', month: 'short' }),
};

export const NOTHING = '–';

/** Escapes the characters in users' text that are invisible, or that could hide or reorder part of it. */
export function visible(text: string): string {
  const escaped = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[^\n\t]+/g, printable).replace(/\p{Default_Ignorable_Code_Point}/gu, escaped);
}

/** Escapes less than `visible`, for a job's output: progress bars keep their lines, and emoji their joiners. */
export function visibleOutput(text: string): string {
  return text.replace(/\r\n?/g, '\n').replace(/[^\n\t]+/g, printable);
}

export function count(value: number): string {
  return whole.format(value);
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function amount(value: number): string {
  return value >= 100 ? count(Math.round(value)) : rough.format(Math.round(value * 100) / 100);
}

/** Never 0% or 100% unless it is exactly that. */
export function percent(part: number, all: number): string {
  const share = part === 0 || part === all ? part / all : Math.min(Math.max(part / all, 0.001), 0.999);
  return `${(share * 100).toFixed(1)}%`;
}

export function bytes(value: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${amount(value / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)} ms`;
  if (ms < 120_000) return `${amount(ms / 1000)} s`;
  return ms < 7_200_000 ? `${amount(ms / 60_000)} min` : `${amount(ms / 3_600_000)} h`;
}

/** In the browser's zone. */
export function time(when: string | number | null, style: keyof typeof TIMES = 'day'): string {
  const ms = new Date(when ?? Number.NaN).getTime();
  return Number.isNaN(ms) ? NOTHING : TIMES[style].format(ms);
}

export function between(from: string | null, to: string | null): number | undefined {
  return from === null || to === null ? undefined : Math.max(Date.parse(to) - Date.parse(from), 0);
}

/** Turns one of the gateway's lower-case messages into a sentence. */
export function sentence(message: string): string {
  const capitalised = message.replace(/^[a-z]+\b(?![._])/, (word) => word.charAt(0).toUpperCase() + word.slice(1));
  return `${plainMessage(capitalised)}.`;
}

/** One of the gateway's messages, with its times in the browser's zone and without its backquotes. */
export function plainMessage(message: string): string {
  const local = message.replace(/\b\d{4}-\d\d-\d\dT[\d:.]{8,12}Z\b/g, (stamp) => time(stamp));
  return visible(local.replace(/`(execfleet [^`]*)`/g, '“$1”'));
}

export function sum(values: number[] = []): number {
  return values.reduce((total, value) => total + value, 0);
}
