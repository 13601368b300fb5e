import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ExecfleetError, quote } from '@execfleet/protocol';
import { nodesDirectory, type SettingOverrides, type Settings } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { EXIT } from '../../output/exit-codes.ts';
import { withProgressLine } from '../../output/progress-line.ts';
import { printJson, printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withClient } from '../../process/with-fleet.ts';

export async function drain(given: string | undefined, flags: SettingOverrides & { json?: boolean }): Promise<void> {
  const signal = interruptSignal();
  const status = await withClient(settingsFrom(flags), async (client, settings) => {
    const { workers } = await client.status();
    const held = workers.flatMap(({ node }) => node ?? []);
    const node =
      given === undefined ? ownNode(settings, held) : (workers.find(({ id }) => id === given)?.node ?? given);
    return withProgressLine((report) =>
      client.drain(node, { signal, onProgress: ({ moved, remaining }) => report(`moved ${moved}, ${remaining} left`) }),
    );
  });
  const { node, moved, remaining, failed } = status;
  if (remaining > 0) process.exitCode = EXIT.failure;
  if (flags.json) return printJson(status);
  for (const { subject, name, reason } of failed)
    printMessage(`could not move ${quote(name)} of ${quote(subject)}: ${reason}`);
  const rest = remaining > 0 ? `${remaining} would be lost with the node` : 'none is left';
  printMessage(`moved ${moved} ${moved === 1 ? 'workspace' : 'workspaces'} from ${node}; ${rest}`);
}

/** The node of a worker that has the same settings, which must be the only such node. */
function ownNode({ dataDir, dir }: Settings, held: string[]): string {
  const nodes = nodesDirectory(dir);
  const homes = dataDir ? [dataDir] : existsSync(nodes) ? readdirSync(nodes).map((name) => join(nodes, name)) : [];
  const files = homes.map((home) => join(home, 'node-id')).filter((file) => existsSync(file));
  const [only, ...others] = files.map((file) => readFileSync(file, 'utf8').trim()).filter((id) => held.includes(id));
  if (only !== undefined && others.length === 0) return only;
  const problem = `${only ? 'several running workers have' : 'no running worker has'} a node in ${dataDir ?? nodes}`;
  throw new ExecfleetError('invalid_args', `${problem}; name a worker that \`execfleet status\` lists`);
}
