import type { SettingOverrides } from '@execfleet/sdk/settings';
import { printJson, printLines, printMessage } from '../../output/terminal.ts';
import { withAnyFleet } from '../../process/with-fleet.ts';

export async function languages(flags: SettingOverrides & { json?: boolean }): Promise<void> {
  // A policy is for a fleet that starts now, and has yet to pull its images.
  const until = flags.policy === undefined ? undefined : () => false;
  const found = await withAnyFleet(flags, (client) => client.languages({ until }), { isOneJob: true });
  if (found.length === 0) printMessage('no worker offers a language; `execfleet doctor` on a worker says why');
  if (flags.json) {
    for (const language of found) await printJson(language);
    return;
  }
  const lines = found.map(({ name, source, compile, run, image, workers }) => {
    const tools = `${(compile ?? run)[0]}${image ? ` in ${image}` : ''}`;
    return `${name.padEnd(12)} ${source.padEnd(12)} ${tools.padEnd(12)} ${workers} ${workers === 1 ? 'worker' : 'workers'}`;
  });
  await printLines(lines, true);
}
