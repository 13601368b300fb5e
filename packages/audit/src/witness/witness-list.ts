import { ExecfleetError, MAX_WITNESSES, quote } from '@execfleet/protocol';
import { type KeyList, parseKeyList, type VerifierKey } from '../verifier-key.ts';

export interface Witness extends VerifierKey {
  /** Where the notary reaches it. A verifier needs none. */
  url: string | undefined;
}

/** Each line is a witness's verifier key, and optionally its URL. A witness that is listed twice is returned once. */
export function parseWitnessList(list: KeyList): Witness[] {
  const witnesses: Witness[] = [];
  parseKeyList('witness', list, (listed, [url, ...rest]) => {
    if (rest.length > 0 || (url !== undefined && !isPrefix(url)))
      throw new Error('only an http:// or https:// URL, without a user, password or query, may follow the key');
    // A cosignature does not cover its witness's name, so one key under two names would count twice.
    const earlier = witnesses.find(({ name, key }) => name === listed.name || key.equals(listed.key));
    if (!earlier) witnesses.push({ ...listed, url });
    else if (earlier.name !== listed.name)
      throw new Error(`${quote(listed.name)} has the key of ${quote(earlier.name)}`);
    else if (!earlier.key.equals(listed.key)) throw new Error(`${quote(listed.name)} already has another key`);
    else earlier.url ??= url;
  });
  if (witnesses.length <= MAX_WITNESSES) return witnesses;
  throw new ExecfleetError(
    'invalid_args',
    `there are ${witnesses.length} witnesses in ${list.source}, and the most is ${MAX_WITNESSES}`,
  );
}

function isPrefix(url: string): boolean {
  return /^https?:\/\/[^@/?#]+(\/[^?#]*)?$/.test(url) && URL.canParse(url);
}
