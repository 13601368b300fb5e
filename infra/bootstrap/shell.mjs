// Everything in this folder runs before `npm ci`, so it uses Node's own modules only.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/**
 * Set-up talks on stderr, which leaves stdout to the command that follows it.
 * @param {string} message
 */
export function say(message) {
  console.error(`execfleet: ${message}`);
}

/**
 * @param {string} message
 * @returns {never}
 */
export function giveUp(message) {
  say(message);
  process.exit(1);
}

/**
 * Runs a command without showing its output, and without letting it read this process's stdin.
 * @param {string[]} command
 * @param {{ input?: string, cwd?: string, env?: NodeJS.ProcessEnv }} [options]
 * @returns {{ ok: boolean, output: string }}
 */
export function attempt([file = '', ...args], { input = '', cwd = ROOT, env } = {}) {
  const { status, stdout, stderr, error } = spawnSync(file, args, {
    cwd,
    input,
    env: { ...process.env, ...env },
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  return { ok: status === 0, output: `${stdout ?? ''}${stderr ?? ''}${error?.message ?? ''}`.trim() };
}

/**
 * @param {string[]} command
 * @param {Parameters<typeof attempt>[1]} [options]
 * @returns {string} its output
 */
export function insist(command, options) {
  const { ok, output } = attempt(command, options);
  return ok ? output : giveUp(`\`${command.join(' ')}\` failed:\n${output}`);
}

/**
 * Passes this process's own arguments on, and takes vitest's exit code.
 * @param {string[]} filters
 */
export function runVitest(...filters) {
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', ...filters, ...process.argv.slice(2)];
  process.exitCode = spawnSync(process.execPath, vitest, { cwd: ROOT, stdio: 'inherit' }).status ?? 1;
}
