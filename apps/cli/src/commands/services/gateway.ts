import { type Gateway, startGateway } from '@execfleet/gateway';
import { blobStoreOf, requireRedisUrl, type SettingOverrides } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { configuredListening, configuredPolicy, configuredTrust } from '../../flags/fleet-config.ts';
import { fleetSettingsFrom, notaryPublicKeyOf } from '../../flags/settings.ts';
import { serviceSignals } from '../../process/service-signals.ts';

export async function gateway(flags: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  let running: Gateway | undefined;
  const { serve } = serviceSignals(() => running?.cutDrainShort());
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  running = await startGateway({
    ...configuredListening(settings),
    policy: settings.policy === undefined ? undefined : configuredPolicy(settings),
    trust: configuredTrust(settings),
    redisUrl: requireRedisUrl(settings),
    namespace: settings.namespace,
    blobStore: blobStoreOf(settings),
    drainMs: settings.drain,
    notaryUrl: settings.notaryUrl,
    notaryDir: settings.notaryDir,
    notaryPublicKey: notaryPublicKeyOf(settings),
    log,
  });
  await serve({ settings, members: [running], log });
  await running.stop();
}
