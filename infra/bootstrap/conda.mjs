import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, giveUp, insist, ROOT, say } from './shell.mjs';

/**
 * Fetches a package from conda-forge, once, and returns the path of one of its programs.
 * @param {string} name
 * @param {string} version
 */
export function condaProgram(name, version, program = name) {
  const home = join(ROOT, '.cache/tools', `${name}-${version}`);
  const path = join(home, 'bin', program);
  if (existsSync(path)) return path;
  if (!attempt(['micromamba', '--version']).ok) giveUp(`install micromamba to have ${name} fetched`);
  say(`fetching ${name} ${version} (micromamba)`);
  insist(['micromamba', 'create', '-y', '-p', home, '-c', 'conda-forge', `${name}=${version}`]);
  return path;
}
