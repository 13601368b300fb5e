import { type Job, nameSchema } from '@execfleet/protocol';
import type { SettingOverrides } from '@execfleet/sdk/settings';

export type ImageFlags = Pick<Job, 'user' | 'persist'>;

/** `--image` is a job's field if it is a name, and a setting of a temporary fleet if it is a source. */
export function splitImageFlags<Flags extends SettingOverrides & ImageFlags>(
  flags: Flags,
): [ImageFlags & Pick<Job, 'image'>, Flags] {
  const { image, user, persist } = flags;
  if (typeof image !== 'string' || !nameSchema.safeParse(image).success) return [{ user, persist }, flags];
  return [
    { image, user, persist },
    { ...flags, image: undefined },
  ];
}
