import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { attempt, giveUp, say } from './shell.mjs';

/**
 * @typedef {object} Need
 * @property {string} what
 * @property {string[]} packages Debian's and Ubuntu's names.
 * @property {() => boolean} isMet
 * @property {string} [otherwise] What to do if those packages do not meet it.
 */

/** @type {Need} */
export const REDIS = {
  what: 'redis-server 7 or newer',
  packages: ['redis-server'],
  isMet: () => Number(/ v=(\d+)/.exec(attempt(['redis-server', '--version']).output)?.[1]) >= 7,
  otherwise:
    "Debian 12 and Ubuntu 24.04 have it. On an older Ubuntu, use Redis's own builds:\n" +
    '  sudo add-apt-repository -y ppa:redislabs/redis && sudo apt-get install -y redis-server',
};

/** @type {Need} */
export const COMPILER = {
  what: 'a C compiler',
  packages: ['gcc', 'libc6-dev'],
  isMet: () =>
    attempt([process.env.CC ?? 'cc', '-fsyntax-only', '-xc', '-'], {
      input: '#include <sys/syscall.h>\nint call = SYS_seccomp;\n',
    }).ok,
};

/** @type {Need} */
const STATIC_BUSYBOX = {
  what: 'a static busybox',
  packages: ['busybox-static'],
  isMet: () => existsSync('/bin/busybox') && !attempt(['ldd', '/bin/busybox']).ok,
};

/** @type {Need} */
const MATPLOTLIB = {
  what: 'matplotlib',
  packages: ['python3-matplotlib'],
  isMet: () => existsSync('/usr/lib/python3/dist-packages/matplotlib'),
};

/** For making small images, and running them as root inside. */
export const IMAGE_TOOLS = [STATIC_BUSYBOX, program('skopeo'), program('umoci'), program('newuidmap', 'uidmap')];

export const TEST_NEEDS = [
  ...['python3', 'git', 'curl', 'wget', 'openssl', 'make', 'rsync'].map((name) => program(name)),
  MATPLOTLIB,
  ...IMAGE_TOOLS,
];

/**
 * A program that jobs run, and so must be where a sandbox looks for it.
 * @param {string} name
 * @param {string} [packageName]
 * @returns {Need}
 */
export function program(name, packageName = name) {
  const env = { PATH: '/usr/local/bin:/usr/bin:/bin' };
  return { what: name, packages: [packageName], isMet: () => attempt(['sh', '-c', `command -v ${name}`], { env }).ok };
}

/**
 * Installs what is missing, or exits with the command that would.
 * @param {Need[]} needs
 */
export function meet(needs) {
  const missing = needs.filter((need) => !need.isMet());
  if (missing.length === 0) return;
  const wanted = missing.map(({ what }) => what).join(', ');
  const packages = missing.flatMap((need) => need.packages);
  const install = ['apt-get', 'install', '-y', '--no-install-recommends', ...packages];
  const sudo = process.getuid?.() === 0 ? '' : 'sudo ';
  const byHand = `  ${sudo}apt-get update && ${sudo}${install.join(' ')}`;

  if (!attempt(['apt-get', '--version']).ok)
    giveUp(`install ${wanted}, then try again. On Debian or Ubuntu:\n${byHand}`);
  say(`installing ${wanted} (apt-get: ${packages.join(' ')})`);
  const asRoot = rootPrefix();
  if (!asRoot) giveUp(`that needs root. Run this, then try again:\n${byHand}`);

  // One unreachable source fails the update, yet the packages may well come from another.
  attempt([...asRoot, 'apt-get', 'update']);
  const { ok, output } = attempt([...asRoot, 'env', 'DEBIAN_FRONTEND=noninteractive', ...install]);
  if (!ok) giveUp(`that failed:\n${output}\nRun this, then try again:\n${byHand}`);

  const unmet = missing.find((need) => !need.isMet());
  if (unmet) giveUp(`this system's packages do not give ${unmet.what}. ${unmet.otherwise ?? ''}`);
}

/** @returns {string[] | undefined} */
function rootPrefix() {
  if (process.getuid?.() === 0) return [];
  if (attempt(['sudo', '-n', 'true']).ok) return ['sudo', '-n'];
  const authenticated = process.stdin.isTTY && spawnSync('sudo', ['-v'], { stdio: 'inherit' }).status === 0;
  return authenticated ? ['sudo', '-n'] : undefined;
}
