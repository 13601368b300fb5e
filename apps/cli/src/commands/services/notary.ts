import '../../process/small-heap.ts';
import { startNotary } from '@execfleet/notary';
import { loadWitnesses } from '@execfleet/sdk/internal';
import { NO_BLOB_STORE, requireRedisUrl, type SettingOverrides } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { configuredTrust } from '../../flags/fleet-config.ts';
import { fleetSettingsFrom, ownPort } from '../../flags/settings.ts';
import { serviceSignals } from '../../process/service-signals.ts';

export async function notary({ port: written, ...flags }: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const { host, tlsCert, tlsKey, allowPlainHttp } = settings;
  const port = ownPort(written, settings.notaryPort);
  const { serve } = serviceSignals();
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  const running = await startNotary({
    redisUrl: requireRedisUrl(settings),
    namespace: settings.namespace,
    directory: settings.notaryDir,
    keyFile: settings.notaryKey,
    formerKeys: settings.formerKeys,
    archiveStore: settings.archiveStore === NO_BLOB_STORE ? undefined : settings.archiveStore,
    retentionMs: settings.auditRetention,
    tailBytes: settings.auditTail,
    provenanceLog: settings.provenanceLog,
    witnesses: settings.witnesses === undefined ? undefined : loadWitnesses(settings.witnesses),
    api: { host, port, tlsCert, tlsKey, allowPlainHttp, trust: configuredTrust(settings) },
    log,
  });
  await serve({ settings: { ...settings, policy: undefined }, members: [running], log });
  await running.stop();
}
