import {
  type AuditEvent,
  auditEventSchema,
  type Entry,
  ExecfleetError,
  groupSchema,
  isLeftForNewer,
  isPlainObject,
  messageOf,
  type Page,
  type Receipt,
  readResult,
  readVerbatim,
  type StoredResult,
  type StreamName,
} from '@execfleet/protocol';
import { awaitCheckpoint } from '../audit/await-checkpoint.ts';
import { type CosignedWait, cosignedCheckpoint, cosignedReceipt } from '../audit/await-cosigned.ts';
import { cosignedOptionsSchema, quorumFrom } from '../audit/witness-options.ts';
import {
  auditOptionsSchema,
  consumeOptionsSchema,
  readId,
  readOptions,
  resultsOptionsSchema,
} from '../client/call-options.ts';
import type { Acknowledgeable, NumberedResult, StreamClient } from '../client/client.ts';
import type { Transport } from '../transport/transport.ts';
import { consume } from './consume.ts';

export function streamClient(transport: Transport): StreamClient {
  async function completed(seq: number, stored: StoredResult): Promise<NumberedResult> {
    return Object.defineProperty(await transport.withContents(stored), 'seq', { value: seq }) as NumberedResult;
  }

  function join(stream: StreamName, options: unknown): ReturnType<typeof consume> {
    const { group, ...membership } = readOptions(consumeOptionsSchema, options);
    return consume(transport, { stream, group }, membership);
  }

  return {
    async *audit(options) {
      const reading = readOptions(auditOptionsSchema, options);
      yield* each(transport.read('audit', reading), eventOf, reading.signal);
    },
    async *results(options) {
      const reading = readOptions(resultsOptionsSchema, options);
      yield* each(transport.read('results', reading), (entry) => completed(entry.seq, resultOf(entry)), reading.signal);
    },
    async *consumeAudit(options) {
      for await (const entry of join('audit', options))
        yield { event: await readOrSkip(entry, eventOf), ack: entry.ack };
    },
    async *consumeResults(options) {
      for await (const entry of join('results', options))
        yield { result: await completed(entry.seq, await readOrSkip(entry, resultOf)), ack: entry.ack };
    },
    deleteGroup: async (stream, group) => transport.deleteGroup(readOptions(groupSchema, { stream, group })),
    async checkpoint(options) {
      const wait = cosignedWaitFrom(options);
      const note = await awaitCheckpoint(transport.status);
      return wait ? cosignedCheckpoint(await transport.archive(), note, wait) : note;
    },
    async receipt(id, options) {
      const wait = cosignedWaitFrom(options);
      const receipt = await sealedReceipt(transport, readId(id));
      return wait ? cosignedReceipt(await transport.archive(), receipt, wait) : receipt;
    },
  };
}

function cosignedWaitFrom(options: unknown): CosignedWait | undefined {
  // `ids.map(client.receipt)` and `.then(client.checkpoint)` pass values that are not meant as options.
  if (!isPlainObject(options) || !Object.keys(options).some((name) => /witness|quorum/i.test(name))) return undefined;
  const { waitMs, signal, ...named } = readOptions(cosignedOptionsSchema, options);
  const quorum = quorumFrom(named);
  return quorum && { quorum, waitMs, signal };
}

async function sealedReceipt(transport: Transport, jobId: string): Promise<Receipt> {
  // If no notary is running, a job whose events are all sealed still gets its receipt.
  const failure = await awaitCheckpoint(transport.status).then(
    () => undefined,
    (error: unknown) => error,
  );
  const receipt = (await transport.archive().catch((error: unknown) => Promise.reject(failure ?? error))).receipt(
    jobId,
  );
  if (!failure) return receipt;
  const sealed = await receipt.catch(() => undefined);
  if (sealed?.events.some(({ event }) => JSON.parse(event).kind === 'job.finished')) return sealed;
  throw failure;
}

async function* each<Item>(
  pages: AsyncIterable<Page>,
  read: (entry: Entry) => Item | Promise<Item>,
  signal?: AbortSignal,
): AsyncGenerator<Item, void> {
  for await (const { entries } of pages) {
    for (const entry of entries) {
      if (signal?.aborted) return;
      yield read(entry);
    }
  }
}

/**
 * Acknowledges an unreadable entry before throwing. Otherwise one bad entry in Redis would block the group for good.
 */
async function readOrSkip<Item>(entry: Entry & Acknowledgeable, read: (entry: Entry) => Item): Promise<Item> {
  try {
    return read(entry);
  } catch (error) {
    if (isLeftForNewer(error)) throw error;
    await entry.ack();
    throw new ExecfleetError(
      'not_verified',
      `${messageOf(error)}; the group has passed over it, so join again to go on`,
    );
  }
}

function eventOf({ seq, json }: Entry): AuditEvent {
  return readVerbatim(auditEventSchema, json, `audit event ${seq}`);
}

function resultOf({ seq, json }: Entry): StoredResult {
  return readResult(json, `entry ${seq} of the result stream`);
}
