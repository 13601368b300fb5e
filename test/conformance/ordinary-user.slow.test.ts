import { chownSync, mkdirSync, rmdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { locateCgroups } from '../../packages/sandbox/src/cgroup/locate.ts';
import { conformAsNobody, NOBODY, SUBORDINATE_IDS, skipLoudly } from './as-nobody.ts';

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
  const report = await conformAsNobody('v1', groups, 'execfleet-launcher-sanitized', {
    subordinateIds: SUBORDINATE_IDS,
  });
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
