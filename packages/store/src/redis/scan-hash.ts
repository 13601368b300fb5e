import type { Connection } from './connection.ts';
import { entriesOf } from './hashes.ts';

/** Yields a large hash in pages. A field may come more than once. */
export async function* scanHash({ call, prefix }: Connection, key: string) {
  let cursor = '0';
  do {
    const [next, pairs] = await call((client) => client.hscan(prefix + key, cursor, 'COUNT', 200));
    yield entriesOf(pairs);
    cursor = next;
  } while (cursor !== '0');
}
