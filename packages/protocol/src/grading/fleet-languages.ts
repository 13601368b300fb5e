// The languages of a whole fleet, from those that each worker offers.
import type { Language, OfferedLanguage } from '../api/languages.ts';
import type { Limits } from '../job/limits.ts';

/** How long after an image has been pulled its languages may still be missing from the fleet's status. */
const OFFER_LAG_MS = 3000;

interface Offering {
  images?: Record<string, string>;
  labels?: Record<string, string>;
  languages?: Record<string, OfferedLanguage>;
}

/** Sorted by name. Where workers describe a language differently, the most common description counts. */
export function languagesOf(workers: readonly Offering[]): Language[] {
  const names = new Set(workers.flatMap(({ languages = {} }) => Object.keys(languages)));
  return [...names].sort().flatMap((name) => {
    const offers = workers.flatMap(({ languages = {}, labels }) => {
      const offered = Object.hasOwn(languages, name) ? languages[name] : undefined;
      return offered ? [{ ...offered, arch: labels?.arch }] : [];
    });
    const common = mostCommon(offers, ({ ceilings: _, ...rest }) => JSON.stringify(rest));
    const ceilings = lowestOf(offers.map((offer) => offer.ceilings));
    return common ? [{ name, ...common, ceilings, workers: offers.length }] : [];
  });
}

/** Tells from one reading of the status after another whether an image may yet bring more languages. */
export class ImagePulls {
  #lastSeenAt = -Infinity;

  mayAddLanguages(workers: readonly Offering[]): boolean {
    if (workers.some(({ images = {} }) => Object.values(images).includes('pulling'))) this.#lastSeenAt = Date.now();
    return Date.now() - this.#lastSeenAt < OFFER_LAG_MS;
  }
}

/** The same language for a token that has ceilings of its own. */
export function underCeilings(language: Language, ceilings: Partial<Limits> = {}): Language {
  return { ...language, ceilings: lowestOf([language.ceilings, ceilings]) };
}

function lowestOf(all: Record<string, number | undefined>[]): Record<string, number> {
  const lowest = new Map<string, number>();
  for (const [name, value] of all.flatMap((each) => Object.entries(each)))
    if (value !== undefined) lowest.set(name, Math.min(value, lowest.get(name) ?? value));
  return Object.fromEntries(lowest);
}

// Ties go by the key, so that every client of a fleet chooses alike.
function mostCommon<Value>(values: Value[], keyOf: (value: Value) => string): Value | undefined {
  const groups = new Map<string, { value: Value; count: number }>();
  for (const value of values) {
    const key = keyOf(value);
    groups.set(key, { value, count: (groups.get(key)?.count ?? 0) + 1 });
  }
  const [first] = [...groups].sort(
    ([key, one], [otherKey, other]) => other.count - one.count || (key < otherKey ? -1 : 1),
  );
  return first?.[1].value;
}
