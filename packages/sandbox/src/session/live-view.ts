import { contains, type SessionPlan } from '@execfleet/protocol';
import type { FileView, PathEntry } from '../rootfs/resolve.ts';

const KERNELS_OWN = ['/dev', '/proc', '/sys'];

/**
 * A session's files as they are now. The host cannot see its scratch directories, or the changes that root has made to
 * its image, so the session's init is asked about those.
 */
export function liveView(
  view: FileView,
  { isRoot }: SessionPlan,
  lstat: (path: string) => Promise<PathEntry>,
): FileView {
  return {
    ...view,
    async lstat(mount, path) {
      const isInImage = mount ? mount.kind === 'system' : !KERNELS_OWN.some((own) => contains(own, path));
      if (mount?.kind !== 'scratch' && !(isRoot && isInImage)) return view.lstat(mount, path);
      const [known, live] = await Promise.all([view.lstat(mount, path), lstat(path)]);
      // An overlay shows a file that has not been touched with the time of change that it has in the image.
      const isAsKnown =
        known.entry && known.entry.ctimeNs === live.entry?.ctimeNs && known.entry.mode === live.entry.mode;
      return isAsKnown ? known : { ...live, isLive: !isInImage };
    },
  };
}
