import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { keyFiles } from '@execfleet/policy/tokens';
import { DEFAULT_NAMESPACE, DEFAULTS, ExecfleetError, tryParse } from '@execfleet/protocol';
import type { z } from 'zod';
import { type EnvEntry, readEnvFile } from './env-file.ts';
import { ALIASES, PATH_SETTINGS, SETTINGS, type SettingName } from './setting-table.ts';

export { formatEnvFile, readEnvFile } from './env-file.ts';
export { logLevelSchema, SETTINGS } from './setting-table.ts';

/** Marks a settings file that a local fleet wrote, and so may replace. */
export const WRITTEN_BY = 'EXECFLEET_WRITTEN_BY';

export const ATTESTER_KEY_NAME = 'attester';

export const NO_BLOB_STORE = 'none';

type Parsed = { [Name in SettingName]?: z.output<(typeof SETTINGS)[Name]> };

export type SettingOverrides = { [Name in SettingName]?: string | boolean } & { dir?: string };

/** `url` is set only if a client should go through the gateway, and not to Redis. */
export type Settings = Parsed & {
  dir: string;
  namespace: string;
  publicKeys: string;
  signingKey: string;
  notaryDir: string;
};

export interface SettingSources {
  /** How to name an override in a message. As a property, by default. */
  nameOverride?: (name: string) => string;
  env?: NodeJS.ProcessEnv;
  /** False for a fleet that is about to write the file. */
  useFile?: boolean;
  /** A fleet's own processes read the aliases. In a producer, LOG_LEVEL and the like belong to its program. */
  aliases?: boolean;
}

const NAMES = Object.keys(SETTINGS) as SettingName[];

export function variableFor(name: string): string {
  return `EXECFLEET_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}

export function keyDirectory(dir: string): string {
  return join(dir, 'keys');
}

// The notary's and the workers' keys stay out of `keys`, where every public key is trusted to sign tokens.
export function notaryDirectory(dir: string): string {
  return join(dir, 'notary');
}

export function workerKeyDirectory(dir: string): string {
  return join(dir, 'workers');
}

export function attesterDirectory(dir: string): string {
  return join(dir, 'attester');
}

export function witnessDirectory({ dir, witnessDir }: Settings): string {
  return witnessDir ?? join(dir, 'witness');
}

export function nodesDirectory(dir: string): string {
  return join(dir, 'nodes');
}

export function blobDirectory(dir: string): string {
  return join(dir, 'blobs');
}

export function isDirectoryStore(location: string): boolean {
  return location !== NO_BLOB_STORE && !location.startsWith('s3://');
}

/** Without the setting, it is the state directory's own store, if there is one that this user may write to. */
export function blobStoreOf({ blobStore, dir }: Pick<Settings, 'blobStore' | 'dir'>): string | undefined {
  if (blobStore !== undefined) return blobStore === NO_BLOB_STORE ? undefined : blobStore;
  try {
    accessSync(blobDirectory(dir), constants.W_OK);
    accessSync(join(blobDirectory(dir), 'store-id'), constants.R_OK);
    return blobDirectory(dir);
  } catch {
    return undefined;
  }
}

/** Beside the workspaces if those have a directory of their own, since a service's state directory may be read-only. */
export function imageDirectory({ dir, dataDir, imageDir }: Pick<Settings, 'dir' | 'dataDir' | 'imageDir'>): string {
  return imageDir ?? join(dataDir ?? dir, 'images');
}

/** For a temporary fleet, whose images are worth keeping for the next. */
export function usersImageDirectory(): string {
  const given = process.env.XDG_CACHE_HOME ?? '';
  return join(isAbsolute(given) ? given : join(homedir(), '.cache'), 'execfleet/images');
}

export function envFileIn(dir: string): string {
  return join(dir, 'env');
}

/** Takes each setting from `overrides`, else from its variable, else from the file `env` in the state directory. */
export function loadSettings(overrides: SettingOverrides = {}, sources: SettingSources = {}): Settings {
  const { nameOverride = String, env = process.env, useFile = true, aliases = false } = sources;
  const dir = resolve(overrides.dir || env.EXECFLEET_DIR || DEFAULTS.dir);
  const file = useFile ? readEnvFile(envFileIn(dir)) : new Map<string, never>();
  checkKeys(file);

  const values: Record<string, unknown> = {};
  const ranks: Partial<Record<SettingName, number>> = {};
  for (const name of NAMES) {
    const alias = aliases || name === 'verifierUrl' ? ALIASES[name] : undefined;
    const variables = alias ? [variableFor(name), alias] : [variableFor(name)];
    const found = [
      { value: overrides[name], label: nameOverride(name), rank: 0 },
      ...variables.map((variable) => ({ value: env[variable], label: variable, rank: 1 })),
      ...variables.map((key) => ({ value: file.get(key)?.value, label: `${file.get(key)?.origin}: ${key}`, rank: 2 })),
      // An empty variable counts as unset, except for the token: if a $(…) fails and leaves it empty, the file's token,
      // which may grant more, must not be used instead.
    ].find(({ value, rank }) => value !== undefined && (value !== '' || rank === 0 || name === 'token'));
    if (!found || (found.value === '' && found.rank > 0)) continue;

    const parsed = tryParse(SETTINGS[name], found.value);
    if ('issues' in parsed)
      throw new ExecfleetError('invalid_args', `${found.label} ${parsed.issues[0]?.problem}`, { field: name });
    values[name] = isPath(name, parsed.value)
      ? resolve(found.rank === 2 ? dir : '.', String(parsed.value))
      : parsed.value;
    ranks[name] = found.rank;
  }
  if ((ranks.redisUrl ?? Infinity) <= (ranks.url ?? Infinity)) values.url = undefined;

  const keys = keyDirectory(dir);
  return {
    dir,
    namespace: DEFAULT_NAMESPACE,
    publicKeys: keys,
    signingKey: keyFiles(keys).signingKey,
    notaryDir: notaryDirectory(dir),
    ...(values as Parsed),
  };
}

export function requireRedisUrl({ redisUrl, dir }: Settings): string {
  if (redisUrl !== undefined) return redisUrl;
  throw new ExecfleetError(
    'unavailable',
    `no fleet is configured: set EXECFLEET_REDIS_URL, or start one with \`execfleet dev\`, which writes ${envFileIn(dir)}`,
  );
}

export function requireToken({ token }: Pick<Settings, 'token'>): string {
  if (token !== undefined) return token;
  throw new ExecfleetError(
    'unauthenticated',
    'there is no token: set EXECFLEET_TOKEN to one from `execfleet token issue`',
  );
}

function isPath(name: SettingName, value: unknown): boolean {
  return name === 'blobStore' || name === 'archiveStore'
    ? isDirectoryStore(String(value))
    : PATH_SETTINGS.includes(name);
}

function checkKeys(file: Map<string, EnvEntry>): void {
  const known = NAMES.map(variableFor);
  for (const [key, { origin }] of file) {
    if (!/^EXECFLEET_/i.test(key) || known.includes(key) || key === WRITTEN_BY) continue;
    throw new ExecfleetError('invalid_args', `${origin}: ${key} is not a setting (known: ${known.join(', ')})`, {
      field: key,
    });
  }
}
