import { type Language, languagesOf, underCeilings } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { Store } from '@execfleet/store';
import type { Caller } from '../http/auth.ts';

/** The fleet's languages, read from its status at most once a second. */
export class LanguageList {
  readonly #read: (key: string) => Promise<Language[] | undefined>;
  #last: Language[] | undefined;

  constructor(store: Store) {
    this.#read = ttlCache(async () => {
      const { workers } = await store.status();
      // While the workers restart, submissions wait in the queue as other jobs do.
      if (workers.length > 0) this.#last = languagesOf(workers);
      return this.#last;
    });
  }

  /** Undefined if this gateway has not seen a worker yet. */
  async for({ claims }: Caller): Promise<Language[] | undefined> {
    return (await this.#read(''))?.map((language) => underCeilings(language, claims.limits));
  }
}
