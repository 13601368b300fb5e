import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ArchiveWriter, hasArchive } from '@execfleet/audit';
import {
  createKeys,
  keyFiles,
  loadPublicKeys,
  loadSigningKey,
  makeKeyDirectory,
  NOTARY_KEY_NAME,
} from '@execfleet/policy';
import { digestOf, ExecfleetError, isExecfleetError, messageOf } from '@execfleet/protocol';
import { tryLock } from '@execfleet/runtime';
import type { NotaryConfig } from './config.ts';

/** Events expire a segment at a time, so they outlast their retention by at most this share of it. */
const SEGMENTS_IN_RETENTION = 10;

/** Locks the notary's directory. Creates the directory, the key and an empty archive if they do not exist. */
export function lockDirectory({ directory, keyFile, formerKeys: named, namespace, retentionMs }: NotaryConfig) {
  let unlock: (() => void) | undefined;
  try {
    makeKeyDirectory(directory);
    unlock = tryLock(join(directory, 'lock'));
    if (!unlock)
      throw new ExecfleetError('unavailable', `a notary is already running in ${directory}, and there can be only one`);
    const own = keyFiles(directory, NOTARY_KEY_NAME).signingKey;
    const formerFile = named ?? [join(directory, 'former.pub')].find(existsSync);
    const formerKeys =
      formerFile === undefined ? [] : loadPublicKeys(formerFile, "it is the earlier notary's notary.pub");
    const mayBeNew = formerKeys.length > 0 || !hasArchive(directory);
    if (keyFile === undefined && !existsSync(own) && mayBeNew) createKeys(directory, NOTARY_KEY_NAME);
    const key = loadSigningKey(keyFile ?? own, "the notary's key", 'name it with --notary-key');
    const segmentMs = retentionMs && retentionMs / SEGMENTS_IN_RETENTION;
    const writer = new ArchiveWriter(directory, { namespace, key, formerKeys, segmentMs });
    return { writer, key, formerKeys, holder: leaseHolderFor(directory), unlock };
  } catch (error) {
    unlock?.();
    if (isExecfleetError(error)) throw error;
    throw new ExecfleetError('unavailable', `cannot keep an archive in ${directory}: ${messageOf(error)}`);
  }
}

/**
 * The name under which the lease is held. It identifies the lock file, so a notary that restarts in the same directory
 * need not wait for its old lease to expire.
 */
function leaseHolderFor(directory: string): string {
  const { dev, ino } = statSync(join(directory, 'lock'), { bigint: true });
  const boot = '/proc/sys/kernel/random/boot_id';
  return digestOf([existsSync(boot) ? readFileSync(boot, 'utf8') : String(process.pid), String(dev), String(ino)]);
}
