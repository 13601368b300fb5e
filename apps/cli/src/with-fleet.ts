import { ExecfleetError } from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { connectWith } from '@execfleet/sdk/internal';
import type { SettingOverrides, Settings } from '@execfleet/sdk/settings';
import { fleetFiles, settingsFrom } from './flags.ts';

export async function withClient<Value>(settings: Settings, use: (client: Client) => Promise<Value>): Promise<Value> {
  const client = await connectWith(settings);
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}

/** Uses the configured fleet, or else a temporary one that lasts as long as `use`. */
export async function withAnyFleet<Value>(
  flags: SettingOverrides,
  use: (client: Client) => Promise<Value>,
  isOneJob = false,
): Promise<Value> {
  const settings = settingsFrom(flags);
  // Any of these means some fleet. A temporary one would allow what that one may not, and audit nothing.
  const meant = [settings.url, settings.redisUrl, settings.token, flags.dir, flags.namespace].some(
    (each) => each !== undefined,
  );
  if (meant && flags.policy !== undefined) {
    throw new ExecfleetError(
      'invalid_args',
      '--policy is for a temporary fleet, but a fleet is configured, and its workers have their own',
    );
  }
  if (meant) return withClient(settings, use);

  const { startServices } = await import('@execfleet/local/services');
  const { concurrency, logLevel = 'warn' } = settings;
  // No worker would mean waiting for ever.
  const services = await startServices({
    ...settings,
    dir: undefined,
    concurrency: concurrency || undefined,
    logLevel,
    withoutNotary: isOneJob && settings.provenanceLog === undefined,
    hidden: fleetFiles(settings),
  });
  try {
    return await withClient(services.settings, use);
  } finally {
    await services.stop();
  }
}
