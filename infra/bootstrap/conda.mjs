import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, giveUp, insist, ROOT, say } from './shell.mjs';

export const hasMicromamba = () => attempt(['micromamba', '--version']).ok;

/**
 * Fetches packages from conda-forge, once, and returns the directory that they are in.
 * @param {string} name
 * @param {string[]} packages
 */
export function condaEnvironment(name, packages) {
  const home = join(ROOT, '.cache/tools', name);
  if (existsSync(join(home, 'conda-meta/history'))) return home;
  if (!hasMicromamba()) giveUp(`install micromamba to have ${packages.join(', ')} fetched`);
  say(`fetching ${packages.join(', ')} (micromamba)`);
  insist(['micromamba', 'create', '-y', '-p', home, '-c', 'conda-forge', ...packages]);
  return home;
}

/**
 * The path of one of a package's programs.
 * @param {string} name
 * @param {string} version
 */
export function condaProgram(name, version, program = name) {
  return join(condaEnvironment(`${name}-${version}`, [`${name}=${version}`]), 'bin', program);
}
