// Whether one token grants all that another does. A token needs that to act inside what the other one has started.
import { type Claims, contains, ExecfleetError, LIMIT_NAMES, quote, TMP, WORKSPACE } from '@execfleet/protocol';

export type Grants = Pick<Claims, 'caps' | 'tools' | 'fs' | 'hosts' | 'secrets' | 'images' | 'limits'>;

export function grantsOf({ caps, tools, fs, hosts, secrets, images, limits }: Partial<Claims>): Grants {
  return { caps: caps ?? [], tools: tools ?? [], fs: fs ?? [], hosts, secrets, images, limits };
}

/** Throws the refusal. `whose` names the other token in it. */
export function checkCovers(own: Grants, other: Grants, whose: string): void {
  const shortfall = findShortfall(own, other);
  if (!shortfall) return;
  const message = `the token lacks ${shortfall}, which ${whose} has; use a token that grants at least as much`;
  throw new ExecfleetError('permission_denied', message, { capability: missingCapabilities(own, other)[0] });
}

function missingCapabilities(own: Grants, other: Grants): Grants['caps'] {
  return other.caps.filter((each) => !own.caps.includes(each));
}

function findShortfall(own: Grants, other: Grants): string | undefined {
  const capabilities = missingCapabilities(own, other);
  if (capabilities.length > 0) return capabilities.join(', ');
  const grant = other.fs.find(
    ({ prefix, mode }) => !own.fs.some((each) => reaches(each.prefix, prefix) && (each.mode === 'rw' || mode === 'r')),
  );
  if (grant) return `the fs grant ${quote(`${grant.prefix}:${grant.mode}`)}`;
  for (const [claim, what] of [
    ['tools', 'tool'],
    ['secrets', 'secret'],
  ] as const) {
    const name = other[claim]?.find((each) => !own[claim]?.includes(each) && !own[claim]?.includes('*'));
    if (name) return `the ${what} ${quote(name)}`;
  }
  // These two narrow the policy's lists, so a token without them has the most.
  for (const claim of ['hosts', 'images'] as const) {
    const narrowed = own[claim];
    if (narrowed && !other[claim]?.every((each) => narrowed.includes(each))) return `some of the ${claim}`;
  }
  const ceiling = LIMIT_NAMES.find((name) => (own.limits?.[name] ?? Infinity) < (other.limits?.[name] ?? Infinity));
  return ceiling && `as high a ceiling on ${ceiling}`;
}

/** A grant for /tmp or /workspace does not reach a host directory below them, but one for a path in there does. */
function reaches(outer: string, inner: string): boolean {
  return outer === inner || (contains(outer, inner) && outer !== TMP && outer !== WORKSPACE);
}
