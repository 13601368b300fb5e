import { ImagePulls, type Language, languagesOf, underCeilings } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { Store } from '@execfleet/store';
import type { Caller } from '../http/auth.ts';

/** A language that no worker has offered for this long is taken to have been removed. */
const AWAY_MS = 600_000;

/** The fleet's languages, read from its status at most once a second. */
export class LanguageList {
  readonly #read: (key: string) => Promise<Language[] | undefined>;
  readonly #pulls = new ImagePulls();
  /** By name, with when each was found to be missing. */
  readonly #seen = new Map<string, { language: Language; missedAt?: number }>();
  #last: Language[] | undefined;
  #mayGrow = false;

  constructor(store: Store) {
    this.#read = ttlCache(async () => {
      const { workers } = await store.status();
      this.#mayGrow = this.#pulls.mayAddLanguages(workers);
      // While the workers restart, submissions wait in the queue as other jobs do.
      if (workers.length > 0) this.#update(languagesOf(workers));
      return this.#last;
    });
  }

  /** Undefined if this gateway has not seen a worker yet. */
  async for({ claims }: Caller): Promise<Language[] | undefined> {
    return (await this.#read(''))?.map((language) => underCeilings(language, claims.limits));
  }

  /** Whether a language that `for` did not list may be there soon: it was lately, or an image is being pulled. */
  mayCome(isWanted: (language: Language) => boolean): boolean {
    return this.#mayGrow || [...this.#seen.values()].some(({ language }) => isWanted(language));
  }

  #update(offered: Language[]): void {
    this.#last = offered;
    for (const [name, seen] of this.#seen) {
      seen.missedAt ??= Date.now();
      if (Date.now() - seen.missedAt > AWAY_MS) this.#seen.delete(name);
    }
    for (const language of offered) this.#seen.set(language.name, { language });
  }
}
