import pMap from 'p-map';

const REQUESTS_AT_ONCE = 8;

/** After a failure it starts no more, and waits for those under way, so that nothing happens once it has thrown. */
export async function forEachAtOnce<Item>(
  items: Iterable<Item>,
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  const errors: unknown[] = [];
  const workOn = async (item: Item) => errors.length > 0 || work(item).catch((error) => errors.push(error));
  await pMap(items, workOn, { concurrency: REQUESTS_AT_ONCE });
  if (errors.length > 0) throw errors[0];
}
