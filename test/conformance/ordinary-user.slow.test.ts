import { chmodSync, chownSync, cpSync, mkdirSync, rmdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, type TestContext, test } from 'vitest';
import { locateCgroups } from '../../packages/sandbox/src/cgroup/locate.ts';
import { temporaryDirectory, temporaryFile } from '../support/temporary.ts';

const NOBODY = 65_534;

async function conformAsNobody(cgroup: string, joining: string[], launcher: string, subordinateIds = '') {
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
  ];
  const script = `${join}${withSubordinateIds(subordinateIds)}exec "$@"`;
  const { exitCode, all } = await execa('unshare', ['--mount', 'sh', '-ec', script, 'sh', ...asNobody, ...suite], {
    cwd: '/',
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

function skipLoudly({ skip }: TestContext, condition: boolean, why: string) {
  if (condition) console.warn(`SKIPPED: ${why}`);
  skip(condition);
}

test('an ordinary user with delegated v1 cgroups passes the conformance suite', async (context) => {
  const own = locateCgroups('self');
  skipLoudly(
    context,
    process.getuid?.() !== 0 || !own.has('memory'),
    'needs root and cgroup v1; `npm run test:vm` covers v2',
  );
  const parents = new Set(['memory', 'cpu', 'cpuacct', 'pids'].map((controller) => own.get(controller)));
  const groups = [...parents].map((parent) => `${parent}/execfleet-test-${process.pid}-delegated`);
  for (const group of groups) {
    mkdirSync(group);
    onTestFinished(() => rmdirSync(group));
    chownSync(group, NOBODY, NOBODY);
  }
  const report = await conformAsNobody('v1', groups, 'execfleet-launcher-sanitized', 'nobody:200000:65536\n');
  expect(report).toMatch(/"namespaces":\["user",.*"uid":65534/);
  expect(report).toMatch(/^ok root can be the image's other users/m);
  expect(report).not.toContain('with root alone');
});

test('an ordinary user with no cgroup passes all that needs none, and is refused by default', async (context) => {
  skipLoudly(context, process.getuid?.() !== 0, 'needs root, to become another user');
  const report = await conformAsNobody('none', [], 'execfleet-launcher');
  expect(report).toMatch(/^ok the start-up probe accepts nothing less/m);
  expect(report).toMatch(/^with root alone: \/etc\/subuid/m);
  expect(report).toMatch(/^SKIPPED a job past its memory limit/m);
});

// Root often has no group to drop, and some builds of Node may not call setgroups.
test("a root worker's supplementary groups do not reach its jobs", async (context) => {
  const own = locateCgroups('self');
  skipLoudly(
    context,
    process.getuid?.() !== 0 || !own.has('memory'),
    'needs root and cgroup v1; `npm run test:vm` covers v2',
  );
  const suite = ['.cache/conformance/conformance.mjs', resolve('.cache/conformance/execfleet-launcher'), 'v1'];
  const { all } = await execa('setpriv', ['--groups=4242', process.execPath, ...suite, '1', 'is not root'], {
    all: true,
    reject: false,
  });
  expect(all).toContain('conformance: 1 passed, 0 failed');
});
