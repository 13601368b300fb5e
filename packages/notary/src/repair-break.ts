import { type ArchiveEntry, type ArchiveWriter, readEvent } from '@execfleet/audit';
import { canonicalJson, ExecfleetError, KIB } from '@execfleet/protocol';
import type { RawEntry, Store } from '@execfleet/store';
import { isSealed, PAGE_EVENTS, parseEntry } from './check-stream.ts';

const MAX_SALVAGED_CHARACTERS = 256 * KIB;

/**
 * Stages the events of the damaged stream, which the store has set aside, up to the event that records the break. No
 * seq is reused and nothing is dropped: a gap is filled with `audit.missing` events, and an entry that cannot keep its
 * place is appended as an `audit.salvaged` event.
 */
export async function repairBreak(
  store: Store,
  writer: ArchiveWriter,
  breakId: string,
  brokenAt: number,
  isForged: (json: string) => boolean,
): Promise<void> {
  let time = new Date().toISOString();
  const batch: ArchiveEntry[] = [];

  async function add(entry: ArchiveEntry): Promise<void> {
    if (batch.push(entry) === PAGE_EVENTS) await writer.stage(batch.splice(0));
  }

  async function place(entry: ArchiveEntry): Promise<void> {
    time = entry.time;
    for (let seq = writer.size + batch.length + 1; seq < entry.seq; seq++) {
      const event = { v: 1, seq, time, kind: 'audit.missing', jobId: null, payload: {} };
      await add({ ...event, json: canonicalJson(event) });
    }
    await add(entry);
  }

  for await (const raw of readDamagedStream(store)) {
    const seq = Number.parseInt(raw.id, 10);
    const entry = seq > writer.state.size && seq < brokenAt ? parseEntry(raw, seq) : undefined;
    if (entry && !isForged(entry.json)) await place(entry);
    else if (!isSealed(writer, seq, raw)) await salvage(store, breakId, raw);
  }

  const record = parseEntry((await store.readRaw('audit', String(brokenAt), 1))[0], brokenAt);
  const { kind, payload } = readEvent(record?.json ?? '') ?? {};
  if (
    !record ||
    isForged(record.json) ||
    kind !== 'audit.break' ||
    payload?.id !== breakId ||
    brokenAt <= writer.state.size
  ) {
    throw new ExecfleetError('unavailable', 'the event that records the break has itself been tampered with');
  }
  await place(record);
  await writer.stage(batch);
}

async function* readDamagedStream(store: Store): AsyncGenerator<RawEntry> {
  for (let page = await store.readRaw('audit-aside', '-', PAGE_EVENTS); page.length > 0; ) {
    yield* page;
    page = page.length < PAGE_EVENTS ? [] : await store.readRaw('audit-aside', `(${page.at(-1)?.id}`, PAGE_EVENTS);
  }
}

function salvage(store: Store, breakId: string, { id, fields }: RawEntry): Promise<void> {
  const text = fields.length === 2 && fields[0] === 'event' ? String(fields[1]) : JSON.stringify(fields);
  const event = readEvent(text);
  const subject = typeof event?.payload.subject === 'string' ? event.payload.subject.toWellFormed() : null;
  const payload = { entry: id, subject, text: text.slice(0, MAX_SALVAGED_CHARACTERS).toWellFormed() };
  return store.auditEvent('audit.salvaged', payload, { nonce: `${breakId}:${id}`, jobId: event?.jobId });
}
