import '../../process/small-heap.ts';
import { startNotary } from '@execfleet/notary';
import { PORT_RANGE } from '@execfleet/protocol';
import { requireRedisUrl, type SettingOverrides } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { configuredTrust } from '../../flags/fleet-config.ts';
import { countFlag, fleetSettingsFrom } from '../../flags/settings.ts';
import { serviceSignals } from '../../process/service-signals.ts';

export async function notary({ port: written, ...flags }: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const { host, tlsCert, tlsKey, allowPlainHttp } = settings;
  // EXECFLEET_PORT is the gateway's, which may well run beside it.
  const port =
    written === undefined ? settings.notaryPort : countFlag('--port', String(written), PORT_RANGE.min, PORT_RANGE.max);
  const { serve } = serviceSignals();
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  const running = await startNotary({
    redisUrl: requireRedisUrl(settings),
    namespace: settings.namespace,
    directory: settings.notaryDir,
    keyFile: settings.notaryKey,
    tailBytes: settings.auditTail,
    provenanceLog: settings.provenanceLog,
    api: { host, port, tlsCert, tlsKey, allowPlainHttp, trust: configuredTrust(settings) },
    log,
  });
  await serve({ settings: { ...settings, policy: undefined }, members: [running], log });
  await running.stop();
}
