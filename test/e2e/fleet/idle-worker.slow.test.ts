import { readdirSync, readlinkSync } from 'node:fs';
import { startLocalFleet } from 'execfleet/local';
import { expect, onTestFinished, test } from 'vitest';
import { cgroupsOf, descendantsOf, eventually, isLauncher } from '../../support/host/host-traces.ts';

function namespacesHeldBy({ pid }) {
  const targets = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  return targets.flatMap((target) => /^(mnt|net):/.exec(target)?.[1] ?? []);
}

test('a worker that is left idle gives up the templates, networks and cgroups that it kept, and then runs a job', async () => {
  const fleet = await startLocalFleet({ policy: { commands: [{ name: '*', capabilities: [] }] } });
  onTestFinished(() => fleet.close());
  const held = () => new Set(descendantsOf(process.pid).filter(isLauncher).flatMap(namespacesHeldBy));

  expect((await fleet.run({ argv: ['true'] })).ok).toBe(true);
  await eventually(() => expect(held()).toEqual(new Set(['mnt', 'net'])));
  await eventually(() => expect([...held(), ...cgroupsOf(process.pid)]).toEqual([]), 90_000);
  expect((await fleet.run({ argv: ['true'] })).ok).toBe(true);
});
