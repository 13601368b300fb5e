import { posix, resolve } from 'node:path';
import {
  contains,
  ExecfleetError,
  innermost,
  type Mount,
  quote,
  SYSTEM_DIRECTORIES,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import { tryLstat, tryRealpath } from './host-files.ts';

export interface HostMapConfig {
  /** The policy's mounts. */
  mounts: readonly { path: string }[];
  /** The policy's additions to the host's files that every job sees. */
  systemPaths?: readonly string[];
  /** The fleet's own files and directories, which no job may see whatever is mounted. */
  hidden: readonly string[];
}

export interface HiddenEntry {
  path: string;
  parent: { dev: bigint; ino: bigint };
}

/** Where the paths that jobs see lie on the host. */
export interface HostMap {
  links: ReadonlyMap<string, string>;
  hidden: HiddenEntry[];
  /** The policy's system paths, each with its links followed. */
  systemPaths: { path: string; source: string }[];
  /** Set if the system directories are an image's. */
  rootfs?: string;
  /** Where the job's workspace keeps what lasts outside /workspace. */
  changes?: string;
  /** Where one job's changes to its image and its plan's `layers` go, if not to memory or to `changes`. */
  temporaryLayer?: string;
  /** Undefined for scratch space, for what is hidden, and for what can be reached only through a link. */
  sourceOf(mount: Mount): string | undefined;
  isHidden(hostPath: string): boolean;
}

/** Workspaces are stored among the fleet's hidden files, so the job's own workspace is exempted from hiding. */
export function withWorkspace(map: HostMap, directory: string, changes?: string): HostMap {
  const lasting = new Map([[WORKSPACE, directory], ...(changes ? [[TMP, lastingTmp(changes)] as const] : [])]);
  return {
    ...map,
    changes,
    isHidden: (hostPath) => ![...lasting.values()].some((own) => contains(own, hostPath)) && map.isHidden(hostPath),
    sourceOf(mount) {
      const source = mount.kind === 'workspace' && lasting.get(mount.area);
      return source ? unlessBehindLink(source + mount.path.slice(mount.area.length)) : map.sourceOf(mount);
    },
  };
}

export function lastingTmp(changes: string): string {
  return `${changes}/tmp`;
}

/**
 * Links in the policy's mounts are followed once, here. A link that appears later may be a job's, and is never
 * followed.
 */
export function mapHost(config: HostMapConfig): HostMap {
  const hidden = outermost(config.hidden.flatMap(hiddenEntry));
  const isHidden = (hostPath: string): boolean => hidden.some(({ path }) => contains(path, hostPath));
  const roots = outermost(config.mounts).map(({ path }) => ({ path, real: tryRealpath(path) }));

  function sourceOf({ kind, path }: Pick<Mount, 'kind' | 'path'>): string | undefined {
    if (kind === 'scratch' || kind === 'workspace') return undefined;
    const root = kind === 'host' ? innermost(roots, path) : { path: '', real: '' };
    if (root?.real === undefined) return undefined;
    const source = root.real + path.slice(root.path.length);
    return isHidden(source) ? undefined : unlessBehindLink(source);
  }

  for (const { path } of config.mounts) {
    const source = sourceOf({ kind: 'host', path });
    if (source && tryLstat(source)?.isSymbolicLink() === false) continue;
    const real = tryRealpath(path);
    const reason = !real
      ? 'does not exist'
      : isHidden(real)
        ? "is among the fleet's own files"
        : 'is reached through a link in another mount';
    throw new ExecfleetError('invalid_args', `the policy's mount ${quote(path)} ${reason} on this host`, {
      field: 'mounts',
    });
  }
  const systemPaths = outermost((config.systemPaths ?? []).map((path) => mapSystemPath(path, hidden)));
  return { links: systemLinks(), hidden, systemPaths, sourceOf, isHidden };
}

function mapSystemPath(path: string, hidden: HiddenEntry[]): { path: string; source: string } {
  const source = tryRealpath(path);
  if (source && !hidden.some((own) => contains(own.path, source) || contains(source, own.path)))
    return { path, source };
  const reason = source ? "would show some of the fleet's own files" : 'does not exist';
  throw new ExecfleetError('invalid_args', `the policy's system path ${quote(path)} ${reason} on this host`, {
    field: 'sandbox.system_paths',
  });
}

export function unlessBehindLink(source: string): string | undefined {
  const parent = posix.dirname(source);
  return parent === '/' || tryRealpath(parent) === parent ? source : undefined;
}

function systemLinks(): Map<string, string> {
  const links = new Map<string, string>();
  for (const directory of SYSTEM_DIRECTORIES) {
    const real = tryRealpath(directory);
    if (real && real !== directory) links.set(directory, real);
  }
  return links;
}

function hiddenEntry(given: string): HiddenEntry[] {
  const absolute = resolve(given);
  const realParent = tryRealpath(posix.dirname(absolute));
  const path = tryRealpath(absolute) ?? (realParent && posix.join(realParent, posix.basename(absolute)));
  const parent = path && tryLstat(posix.dirname(path));
  return path && parent ? [{ path, parent }] : [];
}

function outermost<Entry extends { path: string }>(places: readonly Entry[]): Entry[] {
  return places.filter(({ path }, index) =>
    places.every((other, at) => !contains(other.path, path) || (other.path === path && at >= index)),
  );
}
