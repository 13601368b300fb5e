import { ExecfleetError, isExecfleetError } from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { selectedTag } from '../../flags/orchestration-flags.ts';
import { settingsFrom } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { printJson, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

interface CancelFlags extends SettingOverrides {
  tag?: string[];
  subject?: string;
}

export async function cancel(ids: string[], flags: CancelFlags): Promise<void> {
  const { tag, subject } = flags;
  if (ids.length > 0 === (tag !== undefined))
    throw new ExecfleetError('invalid_args', 'give either the ids of jobs or --tag');
  if (!tag && subject !== undefined) throw new ExecfleetError('invalid_args', '--subject goes with --tag');
  if (!tag) return cancelByIds(ids, flags);
  const which = { tag: selectedTag(tag), subject };
  await printJson(await withClient(settingsFrom(flags), (client) => client.cancelJobs(which)));
}

async function cancelByIds(ids: string[], flags: SettingOverrides): Promise<void> {
  const signal = interruptSignal();
  await withClient(settingsFrom(flags), async (client) => {
    // All at once, or each job that is stopped would make room for the next to start.
    const cancels = await Promise.allSettled(ids.map((id) => client.cancel(id.trim(), { signal })));
    signal.throwIfAborted();
    for (const settled of cancels) {
      if (settled.status === 'fulfilled') {
        const { id, outcome } = settled.value;
        if (outcome !== 'cancelled') printMessage(`job ${id} ended as ${outcome}, before the cancel took effect`);
        await printJson(settled.value);
      } else {
        if (!isExecfleetError(settled.reason)) throw settled.reason;
        printMessage(`${settled.reason.code}: ${settled.reason.message}`);
        process.exitCode = EXIT.failure;
      }
    }
  });
}
