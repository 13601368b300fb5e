import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { serveMcp } from '@execfleet/mcp';
import { isExecfleetError, nameSchema, parseOrThrow } from '@execfleet/protocol';
import { requireToken, type SettingOverrides } from '@execfleet/sdk/settings';
import manifest from '../../../../package.json' with { type: 'json' };
import { interruptions } from '../interruption.ts';
import { tell } from '../terminal.ts';
import { withAnyFleet } from '../with-fleet.ts';

export async function mcp({ workspace, ...flags }: SettingOverrides & { workspace?: string }): Promise<void> {
  parseOrThrow(nameSchema.optional(), workspace, '--workspace');
  const stopping = interruptions();

  // A local fleet's directory lasts, for its audit trail. Servers that run side by side each take one.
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
          if (settings.dir === ownFleetDir) tell(`started a local fleet, whose audit trail stays in ${ownFleetDir}`);
          const { version } = manifest;
          return serveMcp({ client, token: requireToken(settings), workspace, version, stopping, warn: tell });
        },
        { ownFleetDir, drainMs: 0 },
      );
    } catch (error) {
      const isTaken = isExecfleetError(error, 'unavailable') && error.details.field === 'dir';
      if (!isTaken || workspace !== undefined) throw error;
    }
  }
}

function stateHome(): string {
  const given = process.env.XDG_STATE_HOME ?? '';
  return isAbsolute(given) ? given : join(homedir(), '.local/state');
}
