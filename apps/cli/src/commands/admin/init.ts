// `init` writes one directory for each kind of process, holding only the keys and settings that the process needs.
import { createPublicKey, randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { createDirectoryStore } from '@execfleet/blobs';
import { createKeys, keyFiles, loadPublicKeys, NOTARY_KEY_NAME, readTextFile } from '@execfleet/policy/tokens';
import { ExecfleetError, sha256 } from '@execfleet/protocol';
import {
  blobDirectory,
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

const LOCAL_REDIS = 'redis://127.0.0.1:6379';

const ISSUER = { EXECFLEET_PUBLIC_KEYS: 'issuer.pub' };

const COPY_NOTICE =
  "# A copy of the workers' policy, which `execfleet init` renews. Remove this line to keep your own edits.";

/** The first entry is for whoever issues tokens. Producers may share the gateway's Redis user, or use the gateway. */
const ROLES: { directory: string; user: string; settings: Record<string, string> }[] = [
  { directory: '.', user: 'producer', settings: { EXECFLEET_POLICY: 'worker/policy.yaml' } },
  {
    directory: 'worker',
    user: 'worker',
    settings: { ...ISSUER, EXECFLEET_POLICY: 'policy.yaml', EXECFLEET_WORKER_KEY: 'worker.key' },
  },
  {
    directory: 'gateway',
    user: 'producer',
    settings: { ...ISSUER, EXECFLEET_NOTARY_URL: 'http://127.0.0.1:8004', EXECFLEET_NOTARY_PUBLIC_KEY: 'notary.pub' },
  },
  {
    directory: 'notary',
    user: 'notary',
    settings: { ...ISSUER, EXECFLEET_NOTARY_KEY: 'notary.key', EXECFLEET_NOTARY_DIR: '.' },
  },
];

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
    const { publicKey } = keyFiles(directory, name);
    if (!existsSync(publicKey)) written.push(...Object.values(createKeys(directory, name)));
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

/**
 * By links and not by a setting: a directory that is copied to another host then has no store, instead of a second one.
 */
function addBlobStore(dir: string): string[] {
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
function renewGatewayPolicy(dir: string): string[] {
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
    if (text !== before && source !== copy) written.push(replaceFile(copy, text, statSync(source).mode & 0o666));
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
function renewRedisUsers(dir: string): string[] {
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
  return [replaceFile(file, text, 0o644)];
}

/** Replaces the file atomically, so that no reader sees half of it. */
function replaceFile(file: string, text: string, mode: number): string {
  writeFileSync(`${file}.new`, text, { flush: true });
  chmodSync(`${file}.new`, mode);
  renameSync(`${file}.new`, file);
  return file;
}
