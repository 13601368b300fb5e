import { startGateway } from '@execfleet/gateway';
import { requireRedisUrl, type SettingOverrides } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/worker/log';
import { fleetSettingsFrom } from '../flags.ts';
import { configuredListening, configuredPolicy, configuredTrust } from '../fleet-config.ts';
import { serviceSignals } from '../service-signals.ts';

export async function gateway(flags: SettingOverrides): Promise<void> {
  const settings = fleetSettingsFrom(flags);
  const { serve } = serviceSignals();
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  const running = await startGateway({
    ...configuredListening(settings),
    policy: settings.policy === undefined ? undefined : configuredPolicy(settings),
    trust: configuredTrust(settings),
    redisUrl: requireRedisUrl(settings),
    namespace: settings.namespace,
    log,
  });
  await serve({ settings, members: [running], log });
  await running.stop();
}
