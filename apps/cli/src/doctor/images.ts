import { missingPrograms } from '@execfleet/images';
import type { Policy } from '@execfleet/policy';
import type { Sandbox } from '@execfleet/sandbox';
import type { Settings } from '@execfleet/sdk/settings';
import { configuredImageCache } from '../flags/fleet-config.ts';
import { type Finding, failed, ok, splitRemedy, warning } from './findings.ts';

/** A host that lacks what images need is fine for a policy that has none. */
export function checkImages(settings: Settings, policy: Policy | undefined, sandbox: Sandbox): Finding[] {
  const images = [...(policy?.images ?? [])];
  const missing = missingPrograms();
  if (images.length === 0)
    return sandbox.root
      ? [ok('images', `none is configured${missing ? `; ${missing}` : ', and this host can pull them'}`)]
      : [];

  const cache = configuredImageCache(settings, sandbox);
  const { whySingleUser } = cache.root;
  const wantsRoot = images.some(([, { root }]) => root);
  return [
    missing ? failed('images', ...splitRemedy(missing)) : ok('images', `kept in ${cache.directory}`),
    ...images.map(([name, { source }]) => {
      const image = cache.find(source);
      return image
        ? ok('image', `${name} is sha256:${image.sha256}`)
        : warning('image', `${name} has not been pulled`, `\`execfleet image pull ${name}\``);
    }),
    ...(wantsRoot && whySingleUser
      ? [warning('root inside', ...splitRemedy(`it has no other users, as ${whySingleUser}`))]
      : []),
    ...(wantsRoot && !whySingleUser ? [ok('root inside', 'with 65,535 other users')] : []),
  ];
}
