// Checks which workspace may import what. Biome checks cycles between files, and undeclared dependencies.
// Usage: node imports.mjs [ROOT]
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import ts from 'typescript';

/** A workspace may import those before it and no others, so there can be no cycle and no package imports an app. */
const LAYERS = [
  'protocol',
  'runtime',
  'telemetry',
  'policy',
  'audit',
  'blobs',
  'store',
  'sandbox',
  'images',
  'sdk',
  'dialects',
  'mcp-tools',
  'worker',
  'gateway',
  'notary',
  'witness',
  'local',
  'mcp',
  'console',
  'cli',
];

/** @type {{ in: RegExp, forbidden: RegExp, because: string }[]} */
const RULES = [
  { in: /^(?!store$)/, forbidden: /^(ioredis|bullmq)/, because: 'only the store talks to Redis' },
  { in: /^protocol$/, forbidden: /^(node:(?!crypto$|path$)|execa)/, because: 'the protocol does no I/O' },
  { in: /^audit$/, forbidden: /^@execfleet\/policy/, because: 'a verifier needs no token or policy' },
  { in: /^witness$/, forbidden: /^@execfleet\/(store|sdk)/, because: 'a witness is no part of a fleet' },
  { in: /^sandbox$/, forbidden: /^@execfleet\/(store|policy)/, because: 'a sandbox only carries out a plan' },
  {
    in: /^sdk$/,
    forbidden: /^(@execfleet\/(sandbox|images)|execa)/,
    because: 'producers need no Linux, compiler or sandbox',
  },
];

const root = resolve(process.argv[2] ?? '.');
const faults = [];
let checked = 0;
for (const group of ['packages', 'apps'].filter((name) => existsSync(join(root, name)))) {
  for (const workspace of readdirSync(join(root, group))) {
    const source = join(root, group, workspace, 'src');
    if (!LAYERS.includes(workspace)) faults.push(`${group}/${workspace} has no place in LAYERS`);
    for (const name of readdirSync(source, { recursive: true, encoding: 'utf8' })) {
      if (!/\.tsx?$/.test(name) || name.endsWith('.test.ts')) continue;
      const file = join(source, name);
      for (const { fileName: specifier } of ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles) {
        const reason = whyNot(workspace, source, file, specifier);
        if (reason) faults.push(`${relative(root, file)} imports ${specifier}, but ${reason}`);
        checked++;
      }
    }
  }
}
console.log([...faults, `${checked} imports checked, ${faults.length} against the rules`].join('\n'));
process.exitCode = faults.length > 0 || checked === 0 ? 1 : 0;

/**
 * @param {string} workspace
 * @param {string} source
 * @param {string} file
 * @param {string} specifier
 * @returns {string | undefined}
 */
function whyNot(workspace, source, file, specifier) {
  if (specifier.startsWith('.')) {
    const target = resolve(dirname(file), specifier);
    const allowed = target.startsWith(`${source}/`) || target === join(root, 'package.json');
    return allowed ? undefined : 'other workspaces are imported by name';
  }
  const other = /^@execfleet\/([^/]+)/.exec(specifier)?.[1];
  if (other && !LAYERS.slice(0, LAYERS.indexOf(workspace)).includes(other)) return `${other} is not below ${workspace}`;
  return RULES.find((rule) => rule.in.test(workspace) && rule.forbidden.test(specifier))?.because;
}
