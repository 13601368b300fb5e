import { contains, innermost, type Mount } from '@execfleet/protocol';
import { ttlCache } from '@execfleet/runtime';
import { isProgram, tryLstat, tryReadlink, tryStat } from './host-files.ts';
import type { HostMap } from './host-map.ts';
import { type FileView, pathsFor } from './resolve.ts';
import { builtInSystemPaths } from './system-paths.ts';

const fileAt = ttlCache(tryStat);

/** Looks at nothing on the host that the job could not see. */
export function hostView(map: HostMap): FileView {
  return {
    allowlistedFiles: ({ commands, searchPath }) =>
      commands.map((name) => pathsFor(name, searchPath).map(fileAt).find(isProgram)),
    lstat(mount, path) {
      const hostPath = hostPathOf(map, mount, path);
      const entry = hostPath ? tryLstat(hostPath) : undefined;
      const destination =
        map.links.get(path) ?? (hostPath && entry?.isSymbolicLink() ? tryReadlink(hostPath) : undefined);
      return { hostPath, entry, destination };
    },
  };
}

function hostPathOf(map: HostMap, mount: Mount | undefined, path: string): string | undefined {
  if (!mount) return systemFile(map, path);
  const source = map.sourceOf(mount);
  const hostPath = source && source + path.slice(mount.path.length);
  return hostPath && !map.isHidden(hostPath) ? hostPath : undefined;
}

function systemFile({ systemPaths, rootfs }: HostMap, path: string): string | undefined {
  const added = innermost(systemPaths, path);
  if (added) return added.source + path.slice(added.path.length);
  return !rootfs && builtInSystemPaths('').some((shared) => contains(shared, path)) ? path : undefined;
}
