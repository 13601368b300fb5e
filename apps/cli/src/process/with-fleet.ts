import { ExecfleetError } from '@execfleet/protocol';
import type { Client } from '@execfleet/sdk';
import { connectWith } from '@execfleet/sdk/internal';
import { type SettingOverrides, type Settings, usersImageDirectory } from '@execfleet/sdk/settings';
import { fleetFiles, settingsFrom } from '../flags/settings.ts';
import { printImageProgress } from '../output/image-progress.ts';
import { printMessage } from '../output/terminal.ts';

export async function withClient<Value>(
  settings: Settings,
  use: (client: Client, settings: Settings) => Promise<Value>,
): Promise<Value> {
  const client = await connectWith(settings);
  try {
    return await use(client, settings);
  } finally {
    await client.close();
  }
}

const HINT_AFTER_MS = 2000;
const MOST_HINTS = 3;

interface FleetOptions {
  isOneJob?: boolean;
  /** Never start a temporary fleet. */
  needsPersistentFleet?: boolean;
  /** Where a fleet that has to be started keeps its state, in place of a temporary directory. */
  ownFleetDir?: string;
  /** How long that fleet's running jobs get to finish once `use` has. */
  drainMs?: number;
}

/** Prints a hint if `work` is slow and the fleet has no worker. */
export function withNoWorkerHint<Value>(client: Client, work: Promise<Value>): Promise<Value> {
  const hint = setTimeout(async () => {
    const status = await client.status().catch(() => undefined);
    if (status?.workers.length === 0)
      return printMessage('waiting: this fleet has no worker; start one with `execfleet worker`');
    for (const { name } of status?.pools.filter(({ workers }) => workers === 0).slice(0, MOST_HINTS) ?? []) {
      const image = /pulling image (.*)$/.exec(name)?.[1];
      printMessage(
        image
          ? `waiting: ${image === '(default)' ? 'the image' : `the image ${image}`} is being pulled`
          : `waiting: some jobs need a worker with ${name}, and this fleet has none`,
      );
    }
  }, HINT_AFTER_MS);
  return work.finally(() => clearTimeout(hint));
}

/** Uses the configured fleet, or else a temporary one that lasts as long as `use`. */
export async function withAnyFleet<Value>(
  flags: SettingOverrides,
  use: (client: Client, settings: Settings) => Promise<Value>,
  { isOneJob, needsPersistentFleet, ownFleetDir, drainMs }: FleetOptions = {},
): Promise<Value> {
  const settings = settingsFrom(flags);
  // Any of these settings shows that the user means an existing fleet. Falling back to a temporary one would bypass
  // that fleet's policy and audit trail.
  const isConfigured = [settings.url, settings.redisUrl, settings.token, flags.dir, flags.namespace].some(
    (each) => each !== undefined,
  );
  const ownFlag = (['policy', 'toolchain', 'image'] as const).find((name) => flags[name] !== undefined);
  if (isConfigured && ownFlag) {
    const what = ownFlag === 'image' ? 'a source in --image' : `--${ownFlag}`;
    const message = `${what} is for a temporary fleet, but a fleet is configured, and its workers have their own`;
    throw new ExecfleetError('invalid_args', ownFlag === 'policy' ? message : `${message} policy`);
  }
  if (isConfigured || needsPersistentFleet) return withClient(settings, use);

  const { startServices } = await import('@execfleet/local/services');
  const { concurrency, logLevel = 'warn' } = settings;
  // A concurrency of 0 is ignored below, because with no worker the jobs would wait for ever.
  const services = await startServices({
    ...settings,
    dir: ownFleetDir,
    labels: settings.label,
    imageDir: settings.imageDir ?? usersImageDirectory(),
    onImageProgress: printImageProgress,
    drainMs,
    concurrency: concurrency || undefined,
    logLevel,
    backEnd: (await import('../flags/fleet-config.ts')).configuredBackEnd(settings),
    // No witness knows the log of a temporary fleet.
    witnesses: undefined,
    withoutNotary: isOneJob && settings.provenanceLog === undefined,
    hidden: fleetFiles(settings),
  });
  try {
    return await withClient(services.settings, use);
  } finally {
    await services.stop();
  }
}
