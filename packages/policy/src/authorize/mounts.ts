import {
  type Claims,
  contains,
  type Grant,
  type HostFacts,
  innermost,
  type Job,
  type Mount,
  SYSTEM_DIRECTORIES,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import type { Policy } from '../policy/policy.ts';

type Area = Omit<Mount, 'area'>;

const LASTING = { workspace: [WORKSPACE], all: [WORKSPACE, TMP] };

// A token's jobs tend to arrive together, so its last mounts are cached. The inputs are immutable, so identity is
// enough to compare them.
const mountsCache = new WeakMap<
  Claims,
  { policy: Policy; links: HostFacts['links']; persist: Job['persist']; mounts: Mount[] }
>();

/** The token's grants, with /bin/x read as /usr/bin/x where the host links the one to the other. */
export function grantsOn(host: HostFacts, claims: Claims): Grant[] {
  return claims.fs.map(({ prefix, mode }) => {
    for (const [link, target] of host.links) {
      if (contains(link, prefix)) return { prefix: target + prefix.slice(link.length), mode };
    }
    return { prefix, mode };
  });
}

/** The intersection of what the policy offers and what the token grants, with each mount after its parent. */
export function mountsFor(claims: Claims, policy: Policy, host: HostFacts, persist: Job['persist']): Mount[] {
  const last = mountsCache.get(claims);
  if (last?.policy === policy && last.links === host.links && last.persist === persist) return last.mounts;
  const mounts = computeMounts(claims, policy, host, persist);
  mountsCache.set(claims, { policy, links: host.links, persist, mounts });
  return mounts;
}

function computeMounts(claims: Claims, policy: Policy, host: HostFacts, persist: Job['persist']): Mount[] {
  const lasting = persist ? LASTING[persist] : [];
  const areas = offeredAreas(claims, policy, host).map(
    (area): Area => (lasting.includes(area.path) ? { ...area, kind: 'workspace' } : area),
  );
  const grants = grantsOn(host, claims);
  // An image may keep its programs anywhere, so a grant for its /usr stands for all of it.
  const seesWholeImage = host.image && grants.some(({ prefix }) => contains(prefix, '/usr'));
  // The answer can change only where an area or a grant begins.
  const boundaries = [...new Set([...areas.map(({ path }) => path), ...grants.map(({ prefix }) => prefix)])].sort();

  const mounts: Mount[] = [];
  for (const path of boundaries) {
    const area = innermost(areas, path);
    if (!area) continue;
    const modes = grants.filter((grant) => reaches(grant, area, path)).map(({ mode }) => mode);
    if (area.path === TMP) modes.push('rw');
    if (area.kind === 'system' && seesWholeImage) modes.push('r');
    if (modes.length === 0) continue;
    const writable = area.writable && modes.includes('rw');
    const parent = innermost(mounts, path);
    if (parent?.area !== area.path || parent.writable !== writable) {
      mounts.push({ path, kind: area.kind, area: area.path, writable });
    }
  }
  return mounts;
}

// Nearly every token is granted /tmp and /workspace. That must not give it a host directory mounted below them.
function reaches({ prefix }: Grant, area: Area, path: string): boolean {
  return contains(prefix, path) && (area.kind !== 'host' || (prefix !== TMP && prefix !== WORKSPACE));
}

function offeredAreas(claims: Claims, policy: Policy, host: HostFacts): Area[] {
  const mayWrite = claims.caps.includes('FilesystemWrite');
  const more = (host.moreSystemDirectories ?? []).filter(
    (path) => !policy.mounts.some((mount) => mount.path === path) && !policy.scratch.includes(path),
  );
  const system = [...SYSTEM_DIRECTORIES, ...more].filter((path) => !host.links.has(path));
  const hostMounts = claims.caps.includes('FilesystemRead') ? policy.mounts : [];
  return [
    ...system.map((path): Area => ({ path, kind: 'system', writable: false })),
    ...policy.scratch.map((path): Area => ({ path, kind: 'scratch', writable: mayWrite || path === TMP })),
    ...hostMounts.map(({ path, mode }): Area => ({ path, kind: 'host', writable: mayWrite && mode === 'rw' })),
  ];
}
