// What a job sees when an unpacked image takes the place of the host's /usr.
import { constants } from 'node:fs';
import { posix } from 'node:path';
import {
  BUILT_IN_DIRECTORIES,
  contains,
  type HostFacts,
  innermost,
  type Lookup,
  SYSTEM_DIRECTORIES,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import type { RootImage } from '../sandbox.ts';
import { type FileStats, isProgram, listDirectory, tryLstat, tryReadlink, tryStat } from './host-files.ts';
import { type HostMap, unlessBehindLink } from './host-map.ts';
import { hostView } from './host-view.ts';
import { type FileView, type PathEntry, pathsFor, walk } from './resolve.ts';

const NOT_THE_IMAGES = [...SYSTEM_DIRECTORIES, ...BUILT_IN_DIRECTORIES, TMP, WORKSPACE];

/** The cache lies among the fleet's hidden files, so the job's own image is exempted from hiding. */
export function withImage(map: HostMap, { rootfs }: RootImage): HostMap {
  return {
    ...map,
    rootfs,
    links: systemLinksIn(rootfs),
    systemPaths: [{ path: '/etc', source: `${rootfs}/etc` }],
    isHidden: (hostPath) => !contains(rootfs, hostPath) && map.isHidden(hostPath),
    sourceOf: (mount) => (mount.kind === 'system' ? unlessBehindLink(rootfs + mount.path) : map.sourceOf(mount)),
  };
}

export function imageFacts({
  name,
  sha256,
  env,
  rootfs,
}: RootImage): Pick<HostFacts, 'image' | 'moreSystemDirectories'> {
  const entries = listDirectory(rootfs).map((entry) => `/${entry}`);
  return {
    image: { name, sha256, env },
    moreSystemDirectories: entries.filter((path) => !NOT_THE_IMAGES.includes(path)),
  };
}

/**
 * A token's grant for a system directory passes to where its link leads. So only links that stay among the system
 * directories are listed, or an image could turn the grant for /lib32 into one for any of the policy's mounts.
 */
function systemLinksIn(rootfs: string): Map<string, string> {
  const links = new Map<string, string>();
  for (const path of SYSTEM_DIRECTORIES) {
    const destination = tryReadlink(rootfs + path);
    const target = posix.resolve('/', destination ?? '');
    if (SYSTEM_DIRECTORIES.some((system) => contains(system, target))) links.set(path, target);
  }
  return links;
}

/** By the image's directory and the path in it, with a NUL between them. */
const fileInImage = ttlCache(async (key) => {
  const [rootfs = '', path = ''] = key.split('\0');
  return (await walk({ lstat: (_, each) => entryAt(rootfs + each) }, [], path)).entry;
});

/** `layer` has the changes that the job's workspace has made to the image. */
export function imageView(map: HostMap, rootfs: string, layer?: string): FileView {
  const { lstat } = hostView(map);

  async function allowlistedFile(name: string, { searchPath, mounts }: Lookup): Promise<FileStats | undefined> {
    for (const path of pathsFor(name, searchPath)) {
      const file = innermost(mounts, path)?.kind === 'host' ? tryStat(path) : await fileInImage(`${rootfs}\0${path}`);
      if (isProgram(file)) return file;
    }
    return undefined;
  }

  return {
    allowlistedFiles: (lookup) => Promise.all(lookup.commands.map((name) => allowlistedFile(name, lookup))),
    lstat(mount, path) {
      if (layer === undefined || (mount && mount.kind !== 'system')) return lstat(mount, path);
      // A directory in the one may be a link in the other, which must not be followed on the host.
      const found = (isReplaced(layer, path) ? [] : [layer, rootfs])
        .map((root) => entryAt(unlessBehindLink(root + path)))
        .find(({ entry }) => entry);
      // An overlay marks a removed file with a device.
      return found && (Number(found.entry?.mode) & constants.S_IFMT) !== constants.S_IFCHR ? found : {};
    },
  };
}

/** Whether the layer has removed a directory above this path, or has put a file in its place. */
function isReplaced(layer: string, path: string): boolean {
  let above = layer;
  for (const name of path.split('/').slice(1, -1)) {
    above += `/${name}`;
    const entry = tryLstat(above);
    if (!entry?.isDirectory()) return entry !== undefined;
  }
  return false;
}

function entryAt(hostPath: string | undefined): PathEntry {
  const entry = hostPath === undefined ? undefined : tryLstat(hostPath);
  return hostPath && entry
    ? { hostPath, entry, destination: entry.isSymbolicLink() ? tryReadlink(hostPath) : undefined }
    : {};
}
