import { type Archive, hasArchive, readUnverifiedCheckpoint } from '@execfleet/audit';
import { ExecfleetError, type Page, type Receipt } from '@execfleet/protocol';
import { awaitCheckpoint, openTransport, streamClient } from '@execfleet/sdk/internal';
import type { SettingOverrides, Settings } from '@execfleet/sdk/settings';
import { archiveAt, type Reading, replayArchive } from '@execfleet/sdk/streams';
import { settingsFrom } from './flags.ts';

export interface SourceFlags extends SettingOverrides {
  archive?: boolean;
}

/** The audit trail of a running fleet, or its archive alone. */
export interface AuditSource {
  isLive: boolean;
  read(reading: Reading): AsyncIterable<Page>;
  /** Without waiting for the notary. */
  standing(): Promise<{ events: number; checkpoint: string | undefined; problem: string | null }>;
  checkpoint(): Promise<string>;
  receipt(id: string): Promise<Receipt>;
  archive(): Promise<Archive>;
}

export async function withAuditSource<Value>(
  flags: SourceFlags,
  use: (source: AuditSource) => Promise<Value>,
): Promise<Value> {
  const settings = settingsFrom(flags);
  if (flags.archive) return use(archiveAlone(settings));
  if (settings.url === undefined && settings.redisUrl === undefined) {
    if (settings.notaryUrl !== undefined || hasArchive(settings.notaryDir)) return use(archiveAlone(settings));
    const places = `no fleet is configured, and there is no archive in ${settings.notaryDir}`;
    throw new ExecfleetError('not_found', `${places}; set EXECFLEET_REDIS_URL, or give --notary-url or --notary-dir`);
  }
  const fleet = await openTransport(settings);
  return use({
    isLive: true,
    read: (reading) => fleet.read('audit', reading),
    async standing() {
      const { auditEvents: events, notary } = await fleet.status();
      return { events, checkpoint: notary?.checkpoint || undefined, problem: notary?.problem ?? null };
    },
    checkpoint: () => awaitCheckpoint(fleet.status),
    receipt: streamClient(fleet).receipt,
    archive: fleet.archive,
  }).finally(fleet.close);
}

function archiveAlone(settings: Settings): AuditSource {
  const archive = archiveAt({ ...settings, notaryUrl: settings.notaryUrl ?? settings.url });
  return {
    isLive: false,
    read: (reading) => replayArchive(archive, reading),
    async standing() {
      const checkpoint = await archive.checkpoint();
      return { events: readUnverifiedCheckpoint(checkpoint).size, checkpoint, problem: null };
    },
    checkpoint: archive.checkpoint,
    receipt: archive.receipt,
    archive: async () => archive,
  };
}
