// For the hosts that test/e2e/cli/doctor.slow.test.ts cannot stage.
import { expect, test } from 'vitest';
import { isOldKernel, remediesFor } from './remedies.ts';

const host = (sysctls: object, more: object = {}) => ({
  ...{
    kernel: '6.8.0-31-generic',
    isRoot: false,
    missingCapabilities: ['CAP_SYS_ADMIN'],
    hasSeccompFilter: false,
    profile: undefined,
  },
  ...{ inContainer: false, hasCgroupV1: false, sysctl: (name) => sysctls[name], ...more },
});
const UBUNTU = { 'kernel.apparmor_restrict_unprivileged_userns': '1' };
const REFUSED = 'cannot write /proc/self/uid_map: Operation not permitted';

test.each([
  [host(UBUNTU), /^AppArmor restricts.*doctor --apparmor/],
  [host({ 'kernel.unprivileged_userns_clone': '0' }), /unprivileged_userns_clone=1/],
  [host({}, { profile: 'docker-default' }), /docker-default.*apparmor=unconfined/],
  [host(UBUNTU, { kernel: '5.4.0-150-generic' }), /^upgrade Linux from 5\.4/],
])('the one thing that is in the way is named (%#)', (hostEnvironment, remedy) => {
  expect(remediesFor(REFUSED, hostEnvironment)).toEqual([expect.stringMatching(remedy)]);
});

test('AppArmor is not blamed for root, or for a fault of another kind', () => {
  expect(remediesFor(REFUSED, host(UBUNTU, { isRoot: true, missingCapabilities: [] }))).toEqual([]);
  expect(remediesFor('cannot fork the job: Cannot allocate memory', host(UBUNTU))).toEqual([]);
});

test('kernel versions are compared as numbers', () => {
  expect(
    ['4.19.0', '5.9.1', '5.11.22', '5.12.0', '5.15.0-1', '10.0.0'].filter((kernel) => isOldKernel(kernel)),
  ).toEqual(['4.19.0', '5.9.1', '5.11.22']);
});
