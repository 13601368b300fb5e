/** Redis gives a hash or a stream's entry as one list of names and values. */
export function entriesOf(list: string[]): [name: string, value: string][] {
  return Array.from({ length: list.length / 2 }, (_, at) => [list[2 * at] ?? '', list[2 * at + 1] ?? '']);
}

export function fromPairs(list: string[]): Record<string, string | undefined> {
  return Object.fromEntries(entriesOf(list));
}

/** Names and values in turn, as HSET takes them. A field without a value is left out. */
export function toPairs(hash: Record<string, string | number | null | undefined>): string[] {
  const pairs: string[] = [];
  for (const name in hash) if (hash[name] !== null && hash[name] !== undefined) pairs.push(name, String(hash[name]));
  return pairs;
}
