import { parseKeyList, type VerifierKey } from '@execfleet/audit';
import { readTextFile } from '@execfleet/policy/tokens';

/** The keys of the logs that a witness serves, by origin. */
export type Logs = ReadonlyMap<string, readonly VerifierKey[]>;

/** Each line of the file is a log's verifier key. Its name is the log's origin, unless `origin ORIGIN` follows. */
export function loadLogs(file: string): Logs {
  const text = readTextFile(
    file,
    'the list of logs',
    'put into it what `execfleet audit verifier-key` prints for each log',
  );
  const logs = new Map<string, VerifierKey[]>();
  parseKeyList('log', { source: file, lines: [text] }, (key, [keyword, ...words]) => {
    if (keyword !== undefined && (keyword !== 'origin' || words.length === 0))
      throw new Error('only a comment, or the word "origin" and the log\'s origin, may follow the key');
    const origin = words.join(' ') || key.name;
    logs.set(origin, [...(logs.get(origin) ?? []), key]);
  });
  return logs;
}
