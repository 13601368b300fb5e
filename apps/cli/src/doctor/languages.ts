import { findToolchain, type Policy } from '@execfleet/policy';
import type { Sandbox } from '@execfleet/sandbox';
import type { Settings } from '@execfleet/sdk/settings';
import { fleetFiles } from '../flags/settings.ts';
import { type Finding, ok } from './findings.ts';

/** A missing language is no fault, since few hosts have them all. Those in images are left to the worker. */
export async function checkLanguages(settings: Settings, policy: Policy, sandbox: Sandbox): Promise<Finding[]> {
  if (sandbox.host.whyNoSteps) return [ok('languages', 'none, since this back end runs no steps')];
  const mounted = sandbox.withMounts({ ...policy, hidden: fleetFiles(settings) });
  const offered: string[] = [];
  const others = new Map<string, string[]>();
  for (const [name, toolchains] of policy.languages) {
    const image = toolchains[0]?.image ?? policy.defaultImage;
    const finding = image ? undefined : await findToolchain(toolchains, policy, mounted);
    const note = finding ? 'problem' in finding && finding.problem : `a worker will look in the image ${image}`;
    if (note) others.set(note, [...(others.get(note) ?? []), name]);
    else offered.push(name);
  }
  const notes = [...others].map(([note, names]) => `${names.join(', ')}: ${note}`);
  return [ok('languages', [offered.join(', ') || 'none on this host', ...notes].join('\n'))];
}
