import { createKeys, NOTARY_KEY_NAME } from '@execfleet/policy/tokens';
import {
  ATTESTER_KEY_NAME,
  attesterDirectory,
  keyDirectory,
  type SettingOverrides,
  workerKeyDirectory,
} from '@execfleet/sdk/settings';
import { settingsFrom } from '../../flags/settings.ts';
import { printLines } from '../../output/terminal.ts';

export async function create(
  flags: SettingOverrides & { name?: string; for: 'issuer' | 'worker' | 'notary' | 'attester' },
): Promise<void> {
  const { dir, notaryDir } = settingsFrom(flags);
  const directories = {
    issuer: keyDirectory(dir),
    worker: workerKeyDirectory(dir),
    notary: notaryDir,
    attester: attesterDirectory(dir),
  };
  const names = { issuer: undefined, worker: 'worker-1', notary: NOTARY_KEY_NAME, attester: ATTESTER_KEY_NAME };
  const { signingKey, publicKey } = createKeys(directories[flags.for], flags.name ?? names[flags.for]);
  await printLines([signingKey, publicKey]);
}
