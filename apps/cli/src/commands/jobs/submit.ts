import { isExecfleetError, type Job } from '@execfleet/sdk';
import { requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import type { OrchestrationFlags } from '../../flags/orchestration-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { openJobFile } from '../../input/job-file.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printLine, printMessage } from '../../output/terminal.ts';
import { interruptSignal, withScopedSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

export async function submit(
  file: string,
  flags: SettingOverrides & OrchestrationFlags & { waitForRoom?: boolean },
): Promise<void> {
  const settings = settingsFrom(flags);
  const signal = interruptSignal();
  await withClient(settings, async (client) => {
    requireToken(settings);
    for await (const { origin, job } of await openJobFile(file, signal, flags)) {
      try {
        const { id } = await withScopedSignal(signal, (scoped) =>
          client.submit(job as Job, { waitForRoom: flags.waitForRoom, signal: scoped }),
        );
        await printLine(id);
      } catch (error) {
        if (!isExecfleetError(error)) throw error;
        printMessage(`${origin}: ${error.code}: ${error.message}`);
        process.exitCode = EXIT.failure;
        if (error.code === 'unavailable') return printMessage('the jobs after that one were not submitted');
      }
      signal.throwIfAborted();
    }
  });
}
