import { existsSync } from 'node:fs';
import { createKeys, keyFiles } from '@execfleet/policy/tokens';
import { ExecfleetError, messageOf, type Receipt, type StoredResult } from '@execfleet/protocol';
import { type Attestation, attest } from '@execfleet/sdk';
import { ATTESTER_KEY_NAME, attesterDirectory, type Settings } from '@execfleet/sdk/settings';
import { notaryPublicKeyOf, workerKeysOf } from '../../flags/settings.ts';
import { witnessOptionsOf } from '../../flags/witness-flags.ts';
import { printMessage } from '../../output/terminal.ts';

export function attestJob(receipt: Receipt, result: StoredResult, settings: Settings): Attestation {
  const workerKeys = workerKeysOf(settings);
  const attestation = attest(receipt, result, {
    signingKey: settings.attesterKey ?? ownKey(attesterDirectory(settings.dir)),
    notaryKey: notaryPublicKeyOf(settings),
    workerKeys,
    ...witnessOptionsOf(settings),
  });
  if (workerKeys === undefined)
    printMessage("the worker's signature was NOT checked, for want of --worker-public-keys");
  return attestation;
}

function ownKey(directory: string): string {
  const { signingKey, publicKey } = keyFiles(directory, ATTESTER_KEY_NAME);
  if (existsSync(signingKey)) return signingKey;
  try {
    createKeys(directory, ATTESTER_KEY_NAME);
    printMessage(`made a key that signs attestations; whoever verifies them needs ${publicKey}`);
  } catch (error) {
    // Another command may have made it meanwhile.
    if (!existsSync(signingKey))
      throw new ExecfleetError(
        'invalid_args',
        `cannot make a key in ${directory}: ${messageOf(error)}; name one with --attester-key`,
      );
  }
  return signingKey;
}
