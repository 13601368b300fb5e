// The files that a job sees in a container: the image's own, and the host's where the policy mounts them.
import { contains, SYSTEM_DIRECTORIES } from '@execfleet/protocol';
import { type FileStats, isProgram, tryStat } from '../rootfs/host-files.ts';
import { hostView } from '../rootfs/host-view.ts';
import { type FileView, pathsFor, walk } from '../rootfs/resolve.ts';
import type { ContainerSetup } from './flags.ts';
import type { Image } from './image.ts';
import type { ImageMap } from './mounts.ts';

export function imageView(image: Image, map: ImageMap, { runtime }: ContainerSetup): FileView {
  const onHost = hostView(map);

  async function allowlistedFile(name: string, searchPath: string[]): Promise<FileStats | undefined> {
    for (const path of pathsFor(name, searchPath)) {
      const isMounted = map.mounts.some((mount) => contains(mount.path, path));
      const file = isMounted ? tryStat(path) : (await walkImage(image, path)).entry;
      if (isProgram(file)) return file;
    }
    return undefined;
  }

  return {
    async allowlistedFiles({ commands, searchPath }) {
      // One at a time, so that an engine that is down is not started again for every name.
      const files: (FileStats | undefined)[] = [];
      for (const name of commands) files.push(await allowlistedFile(name, searchPath));
      return files;
    },
    async lstat(mount, path) {
      if (!mount || mount.kind === 'system') return image.lstat(path);
      // Under another runtime, init cannot check that a file is still the one that was hashed, so no file is hashed.
      return { ...(await onHost.lstat(mount, path)), ...(runtime !== undefined && { hostPath: undefined }) };
    },
  };
}

/** The system directories that are links in the image, such as /bin, each with its real path. */
export async function systemLinks(image: Image): Promise<Map<string, string>> {
  const links = new Map<string, string>();
  for (const path of SYSTEM_DIRECTORIES) {
    const { realPath } = await walkImage(image, path);
    if (realPath !== path) links.set(path, realPath);
  }
  return links;
}

function walkImage(image: Image, path: string): ReturnType<typeof walk> {
  return walk({ lstat: (_, each) => image.lstat(each) }, [], path);
}
