// `init` writes one directory for each kind of process, holding only the keys and settings that the process needs.

import { createPublicKey, randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { createKeys, keyFiles, loadPublicKeys, loadSigningKey, NOTARY_KEY_NAME } from '@execfleet/policy/tokens';
import { ExecfleetError } from '@execfleet/protocol';
import {
  envFileIn,
  formatEnvFile,
  keyDirectory,
  readEnvFile,
  type SettingOverrides,
  type Settings,
  WRITTEN_BY,
  workerKeyDirectory,
} from '@execfleet/sdk/settings';
import { parseRedisUrl } from '@execfleet/store/redis-url';
import { fleetSettingsFrom } from '../../flags/settings.ts';
import { printLines, printMessage } from '../../output/terminal.ts';
import { readPackageFile } from '../../process/package-files.ts';
import { ROLES } from './fleet-roles.ts';
import { addBlobStore, renewGatewayPolicy, renewRedisUsers } from './renew-fleet.ts';

const LOCAL_REDIS = 'redis://127.0.0.1:6379';

/** Safe to run again: it adds only what is missing, and regenerates the files that are derived from others. */
export async function init(flags: SettingOverrides): Promise<void> {
  const given = fleetSettingsFrom(flags, false);
  const { dir } = given;
  if (readEnvFile(envFileIn(dir)).has(WRITTEN_BY) || existsSync(join(dir, 'policy.yaml'))) {
    throw new ExecfleetError(
      'invalid_args',
      `${dir} is a local fleet's, whose keys allow anything; choose another --dir`,
    );
  }
  const { namespace, redisUrl } = fleetAddressOf(given, flags.namespace !== undefined);
  const written: string[] = [];
  function add(path: string, text: string | Buffer, mode = 0o644): void {
    const file = join(dir, path);
    if (existsSync(file)) return;
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(file, text, { mode, flag: 'wx', flush: true });
    written.push(file);
  }
  function copyKey(path: string, key: Buffer): void {
    add(path, key);
    const wanted = createPublicKey(key);
    if (loadPublicKeys(join(dir, path)).some((each) => each.equals(wanted))) return;
    throw new ExecfleetError(
      'invalid_args',
      `${join(dir, path)} lacks the key that is now in use; add that to it, or remove it, and run this again`,
    );
  }
  function publicKeyIn(directory: string, name?: string): Buffer {
    const { publicKey, signingKey } = keyFiles(directory, name);
    if (existsSync(publicKey)) return readFileSync(publicKey);
    if (existsSync(signingKey))
      add(
        relative(dir, publicKey),
        createPublicKey(loadSigningKey(signingKey)).export({ type: 'spki', format: 'pem' }),
      );
    else written.push(...Object.values(createKeys(directory, name)));
    return readFileSync(publicKey);
  }

  if (mkdirSync(dir, { recursive: true, mode: 0o700 })) writeFileSync(join(dir, '.gitignore'), '*\n');
  const issuer = publicKeyIn(keyDirectory(dir));
  copyKey('gateway/notary.pub', publicKeyIn(join(dir, 'notary'), NOTARY_KEY_NAME));
  copyKey(relative(dir, join(workerKeyDirectory(dir), 'worker.pub')), publicKeyIn(join(dir, 'worker'), 'worker'));
  add('worker/policy.yaml', readPackageFile('policy.yaml'));
  for (const { directory, user, settings } of ROLES) {
    if (directory !== '.') copyKey(`${directory}/issuer.pub`, issuer);
    const shared = {
      EXECFLEET_REDIS_URL: withCredentials(redisUrl, `execfleet-${user}`),
      EXECFLEET_NAMESPACE: namespace,
    };
    add(`${directory}/env`, formatEnvFile({ ...shared, ...settings }), 0o600);
  }
  written.push(...renewGatewayPolicy(dir), ...renewRedisUsers(dir), ...addBlobStore(dir));

  await printLines([...new Set(written)].map((file) => relative('.', file)));
  const shown = relative('.', dir) || '.';
  printMessage(
    written.length === 0
      ? `${shown} has everything already`
      : `next: edit ${shown}/worker/policy.yaml and run this again to copy it for the gateway, start Redis, and run \`execfleet doctor --dir ${shown}/worker\``,
  );
}

/** The fleet's Redis and namespace. If an earlier `init` chose them, flags that name others are refused. */
function fleetAddressOf(given: Settings, isNamespaceGiven: boolean): { redisUrl: string; namespace: string } {
  const file = envFileIn(given.dir);
  const earlier = readEnvFile(file);
  const earlierUrl = earlier.get('EXECFLEET_REDIS_URL')?.value.replace(/:\/\/execfleet-producer:[^@]*@/, '://');
  const namespace = earlier.get('EXECFLEET_NAMESPACE')?.value ?? given.namespace;
  const redisUrl = earlierUrl ?? given.redisUrl ?? LOCAL_REDIS;
  const isMoved = given.redisUrl !== undefined && parseRedisUrl(given.redisUrl).label !== parseRedisUrl(redisUrl).label;
  if (!isMoved && !(isNamespaceGiven && namespace !== given.namespace)) return { redisUrl, namespace };
  throw new ExecfleetError(
    'invalid_args',
    `${file} names another Redis or namespace; edit it and the "env" of each directory beside it, or choose another --dir`,
  );
}

/**
 * Adds a user and a random password. A URL that has credentials is left alone, since someone else manages its users.
 */
function withCredentials(url: string, user: string): string {
  const { username, password } = parseRedisUrl(url);
  return username || password ? url : url.replace('://', `://${user}:${randomBytes(24).toString('hex')}@`);
}
