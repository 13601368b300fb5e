import { describeOutcome } from '@execfleet/protocol';
import type { Result } from '@execfleet/sdk';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { describeLimits } from '../../output/job-exit-code.ts';
import { printJson, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

export async function result(given: string, flags: SettingOverrides & { wait?: boolean }): Promise<void> {
  const id = given.trim();
  const signal = interruptSignal();
  await withClient(settingsFrom(flags), async (client) => {
    if (flags.wait) return print(await client.result(id, { signal }));
    const status = await client.inspect(id);
    if (status.state === 'finished') return print(status.result);
    printMessage(`job ${id} is still ${status.state}; --wait waits for it`);
    process.exitCode = EXIT.notFinished;
  });
  signal.throwIfAborted();
}

async function print(ended: Result): Promise<void> {
  await printJson(ended);
  for (const remark of [...(ended.steps ? describeOutcome(ended) : []), ...describeLimits(ended)]) printMessage(remark);
}
