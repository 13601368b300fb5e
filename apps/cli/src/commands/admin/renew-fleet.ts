import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { createDirectoryStore } from '@execfleet/blobs';
import { readTextFile } from '@execfleet/policy/tokens';
import { sha256 } from '@execfleet/protocol';
import { replaceFile } from '@execfleet/runtime';
import { blobDirectory, envFileIn, formatEnvFile, readEnvFile } from '@execfleet/sdk/settings';
import { parseRedisUrl } from '@execfleet/store/redis-url';
import { printMessage } from '../../output/terminal.ts';
import { readPackageFile } from '../../process/package-files.ts';
import { ROLES } from './fleet-roles.ts';

const COPY_NOTICE =
  "# A copy of the workers' policy, which `execfleet init` renews. Remove this line to keep your own edits.";

/**
 * By links and not by a setting: a directory that is copied to another host then has no store, instead of a second one.
 */
export function addBlobStore(dir: string): string[] {
  const isNew = (path: string): boolean => !lstatSync(path, { throwIfNoEntry: false });
  const links = ['worker', 'gateway'].map((role) => blobDirectory(join(dir, role))).filter(isNew);
  const written = [blobDirectory(dir)].filter(isNew);
  createDirectoryStore(blobDirectory(dir));
  for (const link of links) symlinkSync('../blobs', link);
  return [...written, ...links];
}

/**
 * The gateway reads the policy for its defaults and for /capabilities. It gets a copy instead of a link, because its
 * directory moves to another host or volume. If the operator has given the gateway another policy, nothing changes.
 */
export function renewGatewayPolicy(dir: string): string[] {
  const policyOf = (role: string): string | undefined => {
    const named = readEnvFile(envFileIn(join(dir, role))).get('EXECFLEET_POLICY')?.value;
    return named ? resolve(dir, role, named) : undefined;
  };
  const [source, named, copy] = [policyOf('worker'), policyOf('gateway'), resolve(dir, 'gateway/policy.yaml')];
  if (named !== undefined && named !== copy) return [];
  const read = (file: string): string => readTextFile(file, 'the file', 'fix it, and run this again');
  const written: string[] = [];

  const before = existsSync(copy) ? read(copy) : undefined;
  if (before === undefined || before.startsWith(COPY_NOTICE)) {
    if (source === undefined || !existsSync(source)) {
      printMessage(`the workers' policy is not on this host, so keep a copy of it in ${relative('.', copy)} yourself`);
      return [];
    }
    const text = `${COPY_NOTICE}\n${read(source)}`;
    if (text !== before && source !== copy) {
      replaceFile(copy, text, statSync(source).mode & 0o666);
      written.push(copy);
    }
  }
  if (named === undefined) {
    const file = envFileIn(join(dir, 'gateway'));
    // In place, so that it keeps its owner and mode.
    writeFileSync(file, `${read(file).trimEnd()}\n${formatEnvFile({ EXECFLEET_POLICY: 'policy.yaml' })}`, {
      flush: true,
    });
    written.push(file);
  }
  return written;
}

/** Rewrites users.acl with this version's rules and the passwords in the settings. Other users' lines are kept. */
export function renewRedisUsers(dir: string): string[] {
  const addresses = ROLES.map(
    ({ directory }) => readEnvFile(envFileIn(join(dir, directory))).get('EXECFLEET_REDIS_URL')?.value,
  )
    .filter((url) => url !== undefined)
    .map(parseRedisUrl);
  const users = [...new Set(ROLES.map(({ user }) => user))].flatMap((user) => {
    const passwords = addresses.flatMap(({ username, password }) =>
      username === `execfleet-${user}` && password ? [password] : [],
    );
    return passwords.length === 0
      ? []
      : [[readPackageFile(`redis/${user}.acl`).trim(), ...passwords.map((each) => `#${sha256(each)}`)].join(' ')];
  });
  if (users.length === 0) return [];

  const file = join(dir, 'redis/users.acl');
  const before = existsSync(file) ? readFileSync(file, 'utf8') : '';
  const ours = [readPackageFile('redis/default.acl').trim(), ...users];
  const nameIn = (line: string): string | undefined => line.trim().split(/\s+/)[1];
  const others = before
    .split(/\r?\n/)
    .filter((line) => line.trim() && !ours.some((own) => nameIn(own) === nameIn(line)));
  const text = `${[...ours, ...others].join('\n')}\n`;
  if (text === before) return [];
  // The file must be readable by the user that Redis runs as. That is safe, since it holds only digests of random
  // passwords.
  mkdirSync(dirname(file), { recursive: true });
  chmodSync(dirname(file), 0o755);
  replaceFile(file, text, 0o644);
  return [file];
}
