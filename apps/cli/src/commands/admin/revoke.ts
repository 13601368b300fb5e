import { ExecfleetError, MIB, quote } from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { readInput } from '../../input/input-file.ts';
import { printMessage } from '../../output/terminal.ts';
import { withClient } from '../../process/with-fleet.ts';

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

export async function revoke(argument: string, flags: SettingOverrides & { id?: boolean }): Promise<void> {
  const settings = settingsFrom(flags);
  const given = (argument === '-' ? await readInput('-', 'the token', MIB) : argument).trim();
  // A file name or an opaque token must not be taken as an id: nothing would be revoked, and the value would be written
  // to the audit trail.
  const isId = flags.id || (UUID.test(given) && settings.verifierUrl === undefined);
  if (!isId && !given.includes('eyJ') && settings.verifierUrl === undefined) {
    throw new ExecfleetError(
      'invalid_args',
      'that is neither a token nor the id of one from `token issue`; give a file as "- < FILE", another id with --id, or an opaque token with --verifier-url',
    );
  }
  const which = isId ? { tokenId: given } : { token: given };
  const { tokenId, jobs } = await withClient(settings, (client) => client.revoke(which));
  printMessage(
    `revoked the token with the id ${quote(tokenId)}; it had ${jobs} unfinished ${jobs === 1 ? 'job' : 'jobs'}`,
  );
}
