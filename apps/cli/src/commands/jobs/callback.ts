import { KIB } from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { readInput } from '../../input/input-file.ts';
import { printJson, printLine } from '../../output/terminal.ts';
import { withClient } from '../../process/with-fleet.ts';

export async function status(id: string, flags: SettingOverrides): Promise<void> {
  await printJson(await withClient(settingsFrom(flags), ({ callbacks }) => callbacks.status(id.trim())));
}

export async function secret(flags: SettingOverrides & { rotate?: boolean; set?: string }): Promise<void> {
  const given = flags.set === undefined ? undefined : (await readInput(flags.set, 'the secret', KIB)).trim();
  const replaces = flags.rotate || given !== undefined;
  await printLine(
    await withClient(settingsFrom(flags), ({ callbacks }) =>
      replaces ? callbacks.rotateSecret({ secret: given }) : callbacks.secret(),
    ),
  );
}
