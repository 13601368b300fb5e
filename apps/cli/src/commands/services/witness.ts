import '../../process/small-heap.ts';
import { join } from 'node:path';
import { type SettingOverrides, witnessDirectory } from '@execfleet/sdk/settings';
import { createLogger } from '@execfleet/telemetry/log';
import { initWitness, startWitness } from '@execfleet/witness';
import { ownPort, settingsFrom } from '../../flags/settings.ts';
import { printLine } from '../../output/terminal.ts';
import { renew, serviceSignals } from '../../process/service-signals.ts';

export async function witness({ port, ...flags }: SettingOverrides): Promise<void> {
  const settings = settingsFrom(flags);
  const { host, tlsCert, tlsKey } = settings;
  const directory = witnessDirectory(settings);
  const { serve } = serviceSignals();
  const log = createLogger(settings.logLevel ?? 'info', settings.logFormat);
  const running = await startWitness({
    ...{ host, port: ownPort(port, settings.witnessPort), tlsCert, tlsKey },
    directory,
    logsFile: settings.witnessLogs ?? join(directory, 'logs'),
    log,
  });
  await serve(() => renew('list of logs', log, running.reloadLogs));
  await running.stop();
}

export async function init(name: string, flags: SettingOverrides): Promise<void> {
  await printLine(initWitness(witnessDirectory(settingsFrom(flags)), name));
}
