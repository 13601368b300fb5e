export const CACHE_TTL_MS = 1000;

/**
 * Caches values for a second: a burst of jobs looks at the host once, and a newly installed package is still noticed.
 */
export function ttlCache<Value>(load: (key: string) => Value): (key: string) => Value {
  const values = new Map<string, Value>();
  let since = 0;
  return (key) => {
    if (performance.now() - since > CACHE_TTL_MS) {
      values.clear();
      since = performance.now();
    }
    if (!values.has(key)) values.set(key, load(key));
    return values.get(key) as Value;
  };
}
