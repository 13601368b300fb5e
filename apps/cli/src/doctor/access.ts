// The checks of `doctor` on the keys, the token and the policy.
import { existsSync, statSync } from 'node:fs';
import { createTokenVerifier, loadSecrets, loadSigningKey, type Policy, searchPathOf } from '@execfleet/policy';
import { SYSTEM_DIRECTORIES, WORKSPACE } from '@execfleet/protocol';
import type { Sandbox } from '@execfleet/sandbox';
import { keyDirectory, type Settings } from '@execfleet/sdk/settings';
import { configuredPolicy, configuredTrust } from '../flags/fleet-config.ts';
import { fleetFiles } from '../flags/settings.ts';
import { type Finding, ok, runCheck, warning } from './findings.ts';
import { checkImages } from './images.ts';
import { checkLanguages } from './languages.ts';
import { checkDataDirectory } from './serving.ts';

const INIT = 'for a fleet that lasts, run `execfleet init`';

export async function checkKeys(settings: Settings): Promise<Finding[]> {
  const { dir, redisUrl, publicKeys, verifierUrl, signingKey, workerKey, notaryKey, token, namespace } = settings;
  const isUnset =
    publicKeys === keyDirectory(dir) && !existsSync(publicKeys) && (verifierUrl ?? redisUrl) === undefined;
  if (isUnset) return [warning('keys', `there are none in ${publicKeys}`, INIT)];
  const privateKeys = {
    'issuer key': existsSync(signingKey) ? signingKey : undefined,
    'worker key': workerKey,
    'notary key': notaryKey,
  };
  const findings = await Promise.all([
    runCheck('public keys', () => [
      ok('public keys', `${configuredTrust(settings).publicKeys.length} in ${publicKeys}`),
    ]),
    ...Object.entries(privateKeys).map(([check, file]) =>
      runCheck(check, () => (file === undefined ? [] : [checkPrivateKey(check, file)])),
    ),
    runCheck('token', async () => {
      if (token === undefined) return [];
      const { sub, exp } = await createTokenVerifier(configuredTrust(settings), namespace).verify(token);
      return [ok('token', `for ${sub}, until ${new Date(exp * 1000).toISOString()}`)];
    }),
  ]);
  return findings.flat();
}

function checkPrivateKey(check: string, file: string): Finding {
  loadSigningKey(file, `the ${check}`);
  return statSync(file).mode & 0o004
    ? warning(check, `anyone can read ${file}`, `\`chmod o-r ${file}\``)
    : ok(check, file);
}

/** Without a sandbox, only the file itself can be checked. */
export async function checkPolicy(settings: Settings, sandbox: Sandbox | undefined): Promise<Finding[]> {
  if (settings.policy === undefined) {
    const remedy =
      settings.redisUrl === undefined ? INIT : 'for a worker, name one with --policy; other processes need none';
    const images = sandbox ? checkImages(settings, undefined, sandbox) : [];
    return [warning('policy', 'none is configured, and a worker does not start without one', remedy), ...images];
  }
  const policy = configuredPolicy(settings);
  const { commands, hosts, mounts, dockerSocket } = policy;
  const isOpen = commands.some(({ name, capabilities }) => name === '*' && capabilities.length === 0);
  return [
    ok('policy', `${settings.policy} (commands ${commands.length}, hosts ${hosts.length}, mounts ${mounts.length})`),
    ...(policy.queue.workspacesPerSubject > 0 ? [checkDataDirectory(settings)] : []),
    ...(isOpen
      ? [warning('commands', 'any token may run any program', 'list the programs, or give "*" a capability')]
      : []),
    ...(dockerSocket
      ? [warning('docker_socket', 'a token with DockerAccess is root on this host', 'remove it, unless jobs need it')]
      : []),
    ...(await runCheck('secrets', () =>
      [...loadSecrets(policy, process.env).keys()].map((name) => ok('secret', name)),
    )),
    ...(sandbox
      ? await runCheck('mounts', () =>
          checkPrograms(policy, sandbox.withMounts({ ...policy, hidden: fleetFiles(settings) })),
        )
      : []),
    ...(sandbox ? await runCheck('languages', () => checkLanguages(settings, policy, sandbox)) : []),
    ...(sandbox ? await runCheck('images', () => checkImages(settings, policy, sandbox)) : []),
  ];
}

async function checkPrograms(policy: Policy, sandbox: Sandbox): Promise<Finding[]> {
  const { commands, mounts: offered, shell } = policy;
  // The programs may be meant for an image, which need not be here yet.
  if (policy.images.size > 0) return [];
  const { links, moreSystemDirectories = [] } = sandbox.host;
  const mounts = [
    ...[...SYSTEM_DIRECTORIES, ...moreSystemDirectories].flatMap((path) =>
      links.has(path) ? [] : [{ path, kind: 'system' as const }],
    ),
    ...offered.map(({ path }) => ({ path, kind: 'host' as const })),
  ].map((mount) => ({ ...mount, area: mount.path, writable: false }));
  const searchPath = searchPathOf(mounts, policy, sandbox.host);
  const isThere = async (program: string): Promise<boolean> =>
    (await sandbox.resolve({ mounts, program, searchPath, cwd: WORKSPACE, commands: [program] })).sameFileAs.length > 0;
  const names = [...commands.map(({ name }) => name), shell].filter(
    (name) => name !== '*' && !name.startsWith(`${WORKSPACE}/`),
  );
  const found = await Promise.all(names.map(isThere));
  const missing = names.filter((_, index) => !found[index]);
  return missing.length === 0
    ? []
    : [
        warning(
          'commands',
          `a job would not find ${missing.join(', ')}`,
          'install them under /usr, or add their directory to mounts',
        ),
      ];
}
