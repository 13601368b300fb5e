import type { SandboxPlan } from '@execfleet/protocol';

/**
 * Yields each directory that a job's files need, once and after its parent. It is a generator because deep paths can
 * imply a million directories.
 */
export function* directoriesFor({
  files = {},
  directories = [],
}: Pick<SandboxPlan, 'files' | 'directories'>): Generator<string> {
  const named = directories.filter((path) => path !== '.' && path !== '/').map((path) => `${path}/`);
  let previous = '';
  // In this order, all that lies in one directory comes together.
  for (const path of [...named, ...Object.keys(files)].sort()) {
    let shared = 0;
    while (shared < path.length && path[shared] === previous[shared]) shared++;
    for (let end = path.indexOf('/', Math.max(shared, 1)); end >= 0; end = path.indexOf('/', end + 1))
      yield path.slice(0, end);
    previous = path;
  }
}
