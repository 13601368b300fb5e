import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { serveMcp } from '@execfleet/mcp';
import { ExecfleetError, isExecfleetError, nameSchema, parseOrThrow } from '@execfleet/protocol';
import { keyDirectory, requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import manifest from '../../../../../package.json' with { type: 'json' };
import { type ImageFlags, splitImageFlags } from '../../flags/image-flags.ts';
import { printMessage } from '../../output/terminal.ts';
import { interruptSignal } from '../../process/interruption.ts';
import { withAnyFleet } from '../../process/with-fleet.ts';

export async function mcp(given: SettingOverrides & ImageFlags & { workspace?: string }): Promise<void> {
  const [commands, { workspace, ...flags }] = splitImageFlags(given);
  parseOrThrow(nameSchema.optional(), workspace, '--workspace');
  const stopping = interruptSignal();
  // If a fleet is configured but down, fail instead of starting a local one that allows anything. MCP clients hide
  // stderr, so nobody would notice the switch.
  const { EXECFLEET_DIR: dir, EXECFLEET_NAMESPACE: namespace } = process.env;
  const needsPersistentFleet = Boolean(namespace || (dir && existsSync(keyDirectory(dir))));

  // A local fleet's directory is kept for its audit trail. Each concurrent server takes the first free directory.
  for (let slot = 1; ; slot++) {
    const ownFleetDir = join(
      stateHome(),
      'execfleet/mcp',
      workspace === undefined ? String(slot) : `named/${workspace}`,
    );
    try {
      return await withAnyFleet(
        flags,
        (client, settings) => {
          if (settings.dir === ownFleetDir)
            printMessage(`started a local fleet, whose audit trail stays in ${ownFleetDir}`);
          const { version } = manifest;
          return serveMcp({
            client,
            token: requireToken(settings),
            workspace,
            commands,
            version,
            stopping,
            warn: printMessage,
          });
        },
        { ownFleetDir, needsPersistentFleet, drainMs: 0 },
      );
    } catch (error) {
      if (!isExecfleetError(error, 'unavailable') || error.details.field !== 'dir') throw error;
      if (workspace === undefined) continue;
      const remedy = 'to share a workspace, start `execfleet dev`, and give both servers its --dir';
      throw new ExecfleetError('unavailable', `another server has the workspace ${workspace}; ${remedy}`);
    }
  }
}

function stateHome(): string {
  const given = process.env.XDG_STATE_HOME ?? '';
  return isAbsolute(given) ? given : join(homedir(), '.local/state');
}
