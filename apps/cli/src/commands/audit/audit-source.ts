import {
  type Archive,
  archiveFiles,
  hasArchive,
  originalOf,
  readArchive,
  readEvent,
  readState,
  readUnverifiedCheckpoint,
} from '@execfleet/audit';
import { ExecfleetError, type Page, quote, type Receipt, readResult, type StoredResult } from '@execfleet/protocol';
import { awaitCheckpoint, openTransport, streamClient, type Transport } from '@execfleet/sdk/internal';
import type { SettingOverrides, Settings } from '@execfleet/sdk/settings';
import { archiveAt, type ReplayOptions, replayArchive } from '@execfleet/sdk/streams';
import { settingsFrom } from '../../flags/settings.ts';

const GIVE_RESULT = "give the job's result with --result";

export interface SourceFlags extends SettingOverrides {
  archive?: boolean;
}

export interface AuditSourceState {
  events: number;
  checkpoint: string | undefined;
  /** The first event that `read` takes from Redis. Absent if the source is the archive. */
  liveFrom?: number;
  /** Why the audit trail cannot be trusted at present, or null if it can. */
  problem: string | null;
}

/** The audit trail of a running fleet, or its archive alone. */
export interface AuditSource {
  /** The files of events, if the source is a directory. */
  segments?(): string[];
  read(reading: ReplayOptions): AsyncIterable<Page>;
  /** The trail's current size and latest checkpoint. This does not wait for the notary. */
  state(): Promise<AuditSourceState>;
  checkpoint(): Promise<string>;
  receipt(id: string): Promise<Receipt>;
  result(receipt: Receipt): Promise<StoredResult>;
  archive(): Promise<Archive>;
}

export async function withAuditSource<Value>(
  flags: SourceFlags,
  use: (source: AuditSource) => Promise<Value>,
): Promise<Value> {
  const settings = settingsFrom(flags);
  if (flags.archive) return use(archiveSource(settings));
  if (settings.url === undefined && settings.redisUrl === undefined) {
    if (settings.notaryUrl !== undefined || hasArchive(settings.notaryDir)) return use(archiveSource(settings));
    const places = `no fleet is configured, and there is no archive in ${settings.notaryDir}`;
    throw new ExecfleetError('not_found', `${places}; set EXECFLEET_REDIS_URL, or give --notary-url or --notary-dir`);
  }
  const fleet = await openTransport(settings);
  return use({
    read: (reading) => fleet.read('audit', reading),
    state: () => stateOf(fleet),
    async checkpoint() {
      const { problem } = await stateOf(fleet);
      if (problem) throw new ExecfleetError('not_verified', problem);
      return awaitCheckpoint(fleet.status);
    },
    receipt: streamClient(fleet).receipt,
    result: (receipt) => resultOf(fleet, receipt),
    archive: fleet.archive,
  }).finally(fleet.close);
}

/** Prefers the archive's checkpoint, because Redis and its checkpoint may have been rolled back while no notary ran. */
async function stateOf(fleet: Transport): Promise<AuditSourceState> {
  const archived = await fleet
    .archive()
    .then((archive) => archive.checkpoint())
    .catch(() => undefined);
  const { auditEvents: events, notary } = await fleet.status();
  const sealed = archived === undefined ? 0 : readUnverifiedCheckpoint(archived).size;
  const checkpoint = sealed >= (notary?.sealed ?? 0) ? archived : notary?.checkpoint;
  const rolledBack =
    sealed > events ? `Redis has been rolled back: it ends at event ${events}, but the archive has ${sealed}` : null;
  return {
    events,
    liveFrom: (notary?.trimmed ?? 0) + 1,
    checkpoint: checkpoint ?? (notary?.checkpoint || undefined),
    problem: describeNotaryStop(notary?.problem) ?? rolledBack,
  };
}

/** Reads the result stream and not the job's record, which an auditor's Redis user cannot read. */
async function resultOf(fleet: Transport, { jobId, events }: Receipt): Promise<StoredResult> {
  const end = events
    .flatMap(({ event }) => readEvent(event) ?? [])
    .map(originalOf)
    .find(({ kind }) => kind === 'job.finished');
  if (!end) throw new ExecfleetError('not_found', `job ${quote(jobId)} has not ended, so it has no result yet`);
  async function find(since?: string): Promise<StoredResult | undefined> {
    for await (const { entries } of fleet.read('results', { jobId, since }))
      if (entries[0]) return readResult(entries[0].json, "the job's result");
    return undefined;
  }
  // Starting at the job's end only saves time, and fails if the results of that time have been dropped.
  const result = (await find(end.time).catch(() => undefined)) ?? (await find());
  if (result) return result;
  throw new ExecfleetError('not_found', `the fleet no longer has the result of job ${quote(jobId)}; ${GIVE_RESULT}`);
}

function describeNotaryStop(problem: string | null | undefined): string | null {
  return problem ? `the notary has stopped signing: ${problem}` : null;
}

/** Reads only the archive. A gateway also serves the archive, so its URL is used if no notary URL is set. */
export function archiveSource(settings: Settings): AuditSource {
  const notaryUrl = settings.notaryUrl ?? settings.url;
  const archive = archiveAt({ ...settings, notaryUrl });
  return {
    segments: notaryUrl === undefined ? readArchive(settings.notaryDir).segments : undefined,
    read: (reading) => replayArchive(archive, reading),
    async state() {
      const checkpoint = await archive.checkpoint();
      const broken = notaryUrl === undefined ? readState(archiveFiles(settings.notaryDir))?.broken : undefined;
      return {
        events: readUnverifiedCheckpoint(checkpoint).size,
        checkpoint,
        problem: describeNotaryStop(broken?.problem),
      };
    },
    checkpoint: archive.checkpoint,
    receipt: archive.receipt,
    result: () => Promise.reject(new ExecfleetError('invalid_args', `the archive holds no results; ${GIVE_RESULT}`)),
    archive: async () => archive,
  };
}
