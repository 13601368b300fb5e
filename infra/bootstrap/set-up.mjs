import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { giveUp, insist, ROOT, say } from './shell.mjs';
import { COMPILER, meet, REDIS } from './system-packages.mjs';

/**
 * Takes a fresh checkout to a built one. Each step is skipped when it has nothing to do.
 * @param {{ needs?: import('./system-packages.mjs').Need[], tasks?: string[] }} [more]
 */
export function setUp({ needs = [], tasks = [] } = {}) {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) giveUp(`this needs Node 20.19 or newer, not ${process.version}`);
  if (process.platform !== 'linux') giveUp('the sandbox needs Linux; use a virtual machine, or WSL 2 on Windows');

  meet([REDIS, COMPILER, ...needs]);
  installNpmPackages();
  build(tasks);
}

/** @param {string[]} [tasks] */
export function build(tasks = []) {
  if (!existsSync(join(ROOT, 'dist'))) say('building');
  insist([join(ROOT, 'node_modules/.bin/turbo'), 'run', 'bundle', ...tasks, '--output-logs=errors-only'], {
    env: { TURBO_TELEMETRY_DISABLED: '1' },
  });
}

function installNpmPackages() {
  const stamp = join(ROOT, 'node_modules/.installed-lockfile');
  const wanted = createHash('sha256')
    .update(readFileSync(join(ROOT, 'package-lock.json')))
    .digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return;
  say('installing npm packages (npm ci)');
  insist(['npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund']);
  writeFileSync(stamp, wanted);
}
