import { text } from 'node:stream/consumers';
import { quote } from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../flags.ts';
import { tell } from '../terminal.ts';
import { withClient } from '../with-fleet.ts';

export async function revoke(argument: string, flags: SettingOverrides & { id?: boolean }): Promise<void> {
  const settings = settingsFrom(flags);
  const given = (argument === '-' ? await text(process.stdin) : argument).trim();
  // A damaged JWT or an opaque token must not pass for an id: nothing would be revoked, and it would be audited.
  const isId = flags.id || (!given.includes('eyJ') && settings.verifierUrl === undefined);
  const which = isId ? { tokenId: given } : { token: given };
  const { tokenId, jobs } = await withClient(settings, (client) => client.revoke(which));
  tell(`revoked the token with the id ${quote(tokenId)}; it had ${jobs} unfinished ${jobs === 1 ? 'job' : 'jobs'}`);
}
