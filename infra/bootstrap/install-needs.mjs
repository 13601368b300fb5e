// Installs the Debian packages that a file of cases names. Usage: node install-needs.mjs CASES.jsonl
import { readFileSync } from 'node:fs';
import { attempt } from './shell.mjs';
import { meet } from './system-packages.mjs';

const lines = readFileSync(process.argv[2] ?? '', 'utf8')
  .split('\n')
  .filter(Boolean);
/** @type {Set<string>} */
const names = new Set(lines.flatMap((line) => JSON.parse(line).needs ?? []));
const isInstalled = (/** @type {string} */ name) =>
  /^Status: install ok installed$/m.test(attempt(['dpkg', '--status', name]).output);

meet([...names].map((name) => ({ what: name, packages: [name], isMet: () => isInstalled(name) })));
