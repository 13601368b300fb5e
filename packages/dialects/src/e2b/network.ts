// E2B's network options, as a session's `network`.
import { hostEntrySchema, type Network } from '@execfleet/protocol';
import { z } from 'zod';
import { unsupported } from './errors.ts';

const ALL_TRAFFIC = '0.0.0.0/0';

const hostsSchema = z
  .array(z.union([z.literal('*'), hostEntrySchema], { error: ({ errors }) => errors?.[1]?.[0]?.message }))
  .max(256);

export const egressSchema = z.object({
  allowOut: hostsSchema.optional(),
  denyOut: z.array(hostEntrySchema).max(256).optional(),
  allow_internet_access: z.boolean().optional(),
  rules: z.record(z.string(), z.unknown()).optional(),
  egressProxy: z.unknown().optional(),
});

type Egress = z.output<typeof egressSchema>;

/** As in E2B, what is allowed goes before what is denied. */
export function networkOf({
  allowOut = [],
  denyOut = [],
  allow_internet_access,
  rules = {},
  egressProxy,
}: Egress): Network {
  if (Object.keys(rules).length > 0)
    throw unsupported('network rules that change requests', "the policy's secrets can inject a header");
  if (egressProxy !== undefined)
    throw unsupported('a proxy for one sandbox', 'the operator can give the workers --upstream-proxy');
  if (allowOut.includes(ALL_TRAFFIC) || allowOut.includes('*')) return {};
  const deniesAll = allow_internet_access === false || denyOut.includes(ALL_TRAFFIC);
  return deniesAll || allowOut.length > 0 ? { only: allowOut } : { except: denyOut };
}
