import { FIXED_PATH } from '@execfleet/protocol';
import { execa } from 'execa';
import type { RootAccess } from '../sandbox.ts';

/**
 * Removes what jobs have left in a directory. `rm` and `chmod` work by descriptor, so unlike Node's own calls they
 * follow no link, and cope with any depth and with directories that a job has closed.
 * Files of a root job's other users take `root` to remove, unless the worker is root itself.
 */
export async function removeTree(directory: string, root?: RootAccess): Promise<void> {
  const run = execa({ env: { PATH: FIXED_PATH.join(':') }, extendEnv: false, stdio: 'ignore' });
  const remove = () => run('rm', ['-rf', '--', directory]);
  await remove()
    .catch(() => run('chmod', ['-R', 'u+rwX', '--', directory], { reject: false }).then(remove))
    .catch(
      (error: unknown) =>
        root?.run({ script: 'rm -rf -- * .[!.]* ..?*', directory }).then(remove) ?? Promise.reject(error),
    );
}
