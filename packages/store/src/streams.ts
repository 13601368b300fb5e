import type { AuditOptions, ReadOptions, Result } from '@execfleet/protocol';
import type { Connection } from './connection.ts';
import { throughOutages } from './outages.ts';
import { fromPairs } from './record.ts';
import { parseResult } from './results.ts';

const BLOCK_MS = 1000;

/** Each event exactly as it was stored. */
export async function* readAudit(
  connection: Connection,
  { from = 1, ...options }: AuditOptions = {},
): AsyncGenerator<string> {
  const start = { key: 'audit', after: `${Math.max(from - 1, 0)}-0`, page: 500 };
  for await (const { event = '' } of readStream(connection, start, options)) yield event;
}

/** With a `subject`, only the results of the jobs that were queued for it. */
export async function* readResults(
  connection: Connection,
  options: ReadOptions & { subject?: string } = {},
): AsyncGenerator<Result> {
  // A result can be megabytes, hence the small page.
  for await (const { subject, result = '' } of readStream(
    connection,
    { key: 'results', after: '0-0', page: 16 },
    options,
  )) {
    if (options.subject === undefined || options.subject === subject) yield parseResult(result);
  }
}

async function* readStream(
  connection: Connection,
  { key, after, page }: { key: string; after: string; page: number },
  { follow, signal }: ReadOptions,
): AsyncGenerator<Record<string, string | undefined>> {
  const stream = connection.prefix + key;
  let cursor = after;
  const blocking = connection.dedicated();
  let caughtUp = false;
  const readPage = async () => {
    if (signal?.aborted) return null;
    return connection.call((client) =>
      caughtUp
        ? blocking.get().xread('COUNT', page, 'BLOCK', BLOCK_MS, 'STREAMS', stream, cursor)
        : client.xread('COUNT', page, 'STREAMS', stream, cursor),
    );
  };
  try {
    while (!signal?.aborted) {
      const reply = await (follow ? throughOutages(connection, readPage, 'follow again when it is back') : readPage());
      const entries = reply?.[0]?.[1] ?? [];
      for (const [id, fields] of entries) {
        if (signal?.aborted) return;
        cursor = id;
        yield fromPairs(fields);
      }
      if (entries.length === page) continue;
      if (!follow) return;
      caughtUp = true;
    }
  } finally {
    blocking.drop();
  }
}
