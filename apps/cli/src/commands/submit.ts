import { isExecfleetError, type Job } from '@execfleet/sdk';
import { requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import { EXIT } from '../exit-codes.ts';
import { settingsFrom } from '../flags.ts';
import { interruptions } from '../interruption.ts';
import { openJobFile } from '../job-file.ts';
import { printLine, tell } from '../terminal.ts';
import { withClient } from '../with-fleet.ts';

export async function submit(file: string, flags: SettingOverrides & { waitForRoom?: boolean }): Promise<void> {
  const settings = settingsFrom(flags);
  const signal = interruptions();
  await withClient(settings, async (client) => {
    requireToken(settings);
    for await (const { origin, job } of await openJobFile(file, signal)) {
      try {
        const { id } = await whileLinked(signal, (linked) =>
          client.submit(job as Job, { waitForRoom: flags.waitForRoom, signal: linked }),
        );
        await printLine(id);
      } catch (error) {
        if (!isExecfleetError(error)) throw error;
        tell(`${origin}: ${error.code}: ${error.message}`);
        process.exitCode = EXIT.failure;
        if (error.code === 'unavailable') return tell('the jobs after that one were not submitted');
      }
      signal.throwIfAborted();
    }
  });
}

/** An interruption ends a wait for room, but must not cancel the jobs whose ids have been printed. */
async function whileLinked<Value>(signal: AbortSignal, use: (linked: AbortSignal) => Promise<Value>): Promise<Value> {
  const linked = new AbortController();
  const follow = (): void => linked.abort(signal.reason);
  signal.addEventListener('abort', follow);
  return use(linked.signal).finally(() => signal.removeEventListener('abort', follow));
}
