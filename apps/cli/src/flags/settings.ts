import { existsSync } from 'node:fs';
import { keyFiles, NOTARY_KEY_NAME } from '@execfleet/policy/tokens';
import { count, PORT_RANGE, parseOrThrow } from '@execfleet/protocol';
import { loadSettings, type SettingOverrides, type Settings, workerKeyDirectory } from '@execfleet/sdk/settings';

export function flagFor(name: string): string {
  return `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

/** For a command that is a client of a fleet. */
export function settingsFrom(flags: SettingOverrides): Settings {
  return loadSettings(flags, { nameOverride: flagFor });
}

/** For a command that runs part of a fleet, or that authorizes jobs as a worker would. */
export function fleetSettingsFrom(flags: SettingOverrides, useFile = true): Settings {
  return loadSettings(flags, { nameOverride: flagFor, useFile, aliases: true });
}

/** The fleet's own files, which no job may see. */
export function fleetFiles(settings: Settings): string[] {
  const { dir, policy, hostsFile, publicKeys, signingKey, tlsKey, notaryDir, notaryKey, provenanceLog } = settings;
  return [
    dir,
    policy,
    hostsFile,
    publicKeys,
    signingKey,
    tlsKey,
    notaryDir,
    notaryKey,
    provenanceLog,
    settings.archiveStore,
    settings.witnessDir,
    settings.attesterKey,
  ].filter((path) => path !== undefined);
}

export function notaryPublicKeyOf({ notaryPublicKey, notaryDir }: Settings): string {
  return notaryPublicKey ?? keyFiles(notaryDir, NOTARY_KEY_NAME).publicKey;
}

/** Undefined if none are named, and the state directory has none. */
export function workerKeysOf({ workerPublicKeys, dir }: Settings): string | undefined {
  return workerPublicKeys ?? (existsSync(workerKeyDirectory(dir)) ? workerKeyDirectory(dir) : undefined);
}

/** For a service with a port setting of its own. EXECFLEET_PORT is the gateway's, which may well run beside it. */
export function ownPort(flag: SettingOverrides['port'], setting: number | undefined): number | undefined {
  return flag === undefined ? setting : countFlag('--port', String(flag), PORT_RANGE.min, PORT_RANGE.max);
}

export function countFlag(flag: string, written: string, min: number, max = Number.MAX_SAFE_INTEGER): number {
  return parseOrThrow(count({ min, max }), written, flag);
}
