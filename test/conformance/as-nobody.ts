import { chmodSync, cpSync } from 'node:fs';
import { execa } from 'execa';
import { expect, type TestContext } from 'vitest';
import { temporaryDirectory, temporaryFile } from '../support/host/temporary.ts';

export const NOBODY = 65_534;

export const SUBORDINATE_IDS = 'nobody:200000:65536\n';

export async function conformAsNobody(
  cgroup: string,
  joining: string[],
  launcher: string,
  { subordinateIds = '', pattern = '', env = {} } = {},
) {
  // The checkout may be where that user cannot read.
  const copy = temporaryDirectory();
  chmodSync(copy, 0o755);
  cpSync('.cache/conformance', copy, { recursive: true });
  const join = joining.map((group) => `echo $$ > '${group}/cgroup.procs'; `).join('');
  const asNobody = ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
  // Node may be out of that user's reach too, but one that is linked to libraries beside it cannot be copied.
  const runsInPlace = !(await execa(asNobody[0], [...asNobody.slice(1), process.execPath, '-v'], { reject: false }))
    .failed;
  if (!runsInPlace) cpSync(process.execPath, `${copy}/node`);
  const suite = [
    runsInPlace ? process.execPath : `${copy}/node`,
    `${copy}/conformance.mjs`,
    `${copy}/${launcher}`,
    cgroup,
    '1',
    pattern,
  ];
  const script = `${join}${withSubordinateIds(subordinateIds)}exec "$@"`;
  const { exitCode, all } = await execa('unshare', ['--mount', 'sh', '-ec', script, 'sh', ...asNobody, ...suite], {
    cwd: '/',
    env: { HOME: copy, ...env },
    all: true,
    reject: false,
  });
  expect(exitCode, all.replace(/^ok .*\n/gm, '')).toBe(0);
  return all;
}

/** In a mount namespace of the test's own, so that the host's files stay as they are. */
function withSubordinateIds(entry: string): string {
  const file = temporaryFile('subids', entry);
  return ['/etc/subuid', '/etc/subgid'].map((path) => `mount --bind '${file}' ${path}; `).join('');
}

export function skipLoudly({ skip }: TestContext, condition: boolean, why: string) {
  if (condition) console.warn(`SKIPPED: ${why}`);
  skip(condition);
}
