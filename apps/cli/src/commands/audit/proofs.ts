import { archiveFiles, formatVerifierKey, originFor, readState } from '@execfleet/audit';
import { ExecfleetError } from '@execfleet/protocol';
import { cosignedCheckpoint, cosignedReceipt, notaryKeysFrom } from '@execfleet/sdk/internal';
import type { SettingOverrides } from '@execfleet/sdk/settings';
import { notaryPublicKeyOf, settingsFrom } from '../../flags/settings.ts';
import { cosignedWaitOf, type WaitFlags } from '../../flags/witness-flags.ts';
import { printJson, printLines } from '../../output/terminal.ts';
import { attestJob } from './attest.ts';
import { type SourceFlags, withAuditSource } from './audit-source.ts';
import { readResultFile } from './verify-job.ts';

interface ReceiptFlags extends SourceFlags, WaitFlags {
  format: 'execfleet' | 'in-toto';
  result?: string;
}

export async function checkpoint(flags: SourceFlags & WaitFlags): Promise<void> {
  const wait = cosignedWaitOf(settingsFrom(flags), flags);
  const note = await withAuditSource(flags, async (source) => {
    const signed = await source.checkpoint();
    return wait ? cosignedCheckpoint(await source.archive(), signed, wait) : signed;
  });
  await printLines(note.trimEnd().split('\n'));
}

export async function receipt(given: string, flags: ReceiptFlags): Promise<void> {
  const [id, settings] = [given.trim(), settingsFrom(flags)];
  const isAttestation = flags.format === 'in-toto';
  if (!isAttestation && (flags.result ?? flags.attesterKey) !== undefined)
    throw new ExecfleetError('invalid_args', '--result and --attester-key need --format in-toto');
  const wait = cosignedWaitOf(settings, flags);
  const saved = flags.result === undefined ? undefined : await readResultFile(flags.result);
  const printed = await withAuditSource(flags, async (source) => {
    const sealed = await source.receipt(id);
    const proof = wait ? await cosignedReceipt(await source.archive(), sealed, wait) : sealed;
    return isAttestation ? attestJob(proof, saved ?? (await source.result(proof)), settings) : proof;
  });
  await printJson(printed);
}

export async function verifierKey(flags: SettingOverrides): Promise<void> {
  const settings = settingsFrom(flags);
  // The notary may have been given its namespace by a flag, so its archive knows better than the settings.
  const archived =
    settings.notaryPublicKey === undefined ? readState(archiveFiles(settings.notaryDir))?.namespace : undefined;
  const namespace = flags.namespace === undefined ? (archived ?? settings.namespace) : settings.namespace;
  const keys = notaryKeysFrom(notaryPublicKeyOf(settings));
  await printLines(keys.map((key) => formatVerifierKey('log', originFor(namespace, key), key)));
}
