import type { KeyObject } from 'node:crypto';
import { parseKeyList } from '@execfleet/audit';
import { readTextFile } from '@execfleet/policy/tokens';

/** The keys of the logs that a witness serves, by origin. */
export type Logs = ReadonlyMap<string, readonly KeyObject[]>;

/** Each line of the file is a log's verifier key, whose name is the log's origin. */
export function loadLogs(file: string): Logs {
  const text = readTextFile(
    file,
    'the list of logs',
    'put into it what `execfleet audit verifier-key` prints for each log',
  );
  const logs = new Map<string, KeyObject[]>();
  parseKeyList('log', { source: file, lines: text.split('\n') }, ({ name, key }, words) => {
    if (words.length > 0) throw new Error('only a comment may follow the key');
    const known = logs.get(name) ?? [];
    if (!known.some((each) => each.equals(key))) logs.set(name, [...known, key]);
  });
  return logs;
}
