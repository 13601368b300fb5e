// What makes a policy invalid although each of its values is valid by itself.
import { posix } from 'node:path';
import {
  BUILT_IN_DIRECTORIES,
  contains,
  DEFAULT_QUEUE_BOUNDS,
  innermost,
  quote,
  SYSTEM_DIRECTORIES,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';

const RESERVED = [...SYSTEM_DIRECTORIES, ...BUILT_IN_DIRECTORIES];

/** The parts of a policy that can be at odds. */
interface Settings {
  commands: { name: string }[];
  images?: Record<string, unknown>;
  default_image?: string;
  mounts: { path: string; mode: 'r' | 'rw'; bin?: string[]; env?: Record<string, string> }[];
  sandbox: { writable_paths: string[]; system_paths?: string[] };
  queue: { max_bytes?: number; max_result_bytes?: number };
  workspaces: { max_per_subject: number };
  subjects?: Record<string, { max_workspaces?: number }>;
  tools: { exec: { workspace: string } };
}

type Conflict = [path: (string | number)[], problem: string];

/** Jobs see such a directory already, so nothing is mounted for it. */
export function isSystemToolchain({ path, mode, bin, env }: Settings['mounts'][number]): boolean {
  return mode === 'r' && path.startsWith('/usr/') && (bin ?? env) !== undefined;
}

export function* conflictsIn(settings: Settings): Generator<Conflict> {
  const { commands, images = {}, default_image: defaultImage, mounts, sandbox, queue, tools } = settings;
  if (defaultImage !== undefined && !Object.hasOwn(images, defaultImage))
    yield [['default_image'], `must be one of the images, not ${quote(defaultImage)}`];
  if ((queue.max_result_bytes ?? 0) >= (queue.max_bytes ?? DEFAULT_QUEUE_BOUNDS.bytes)) {
    yield [['queue', 'max_result_bytes'], 'must be less than max_bytes, of which it is a part'];
  }
  const places = [WORKSPACE, ...sandbox.writable_paths, ...mounts.map(({ path }) => path)];
  if (!places.some((place) => contains(place, tools.exec.workspace))) {
    yield [['tools', 'exec', 'workspace'], 'must be in one of the mounts, or in a scratch directory'];
  }
  for (const [index, { name }] of commands.entries()) {
    if (commands.findIndex((other) => other.name === name) < index) {
      yield [['commands', index, 'name'], `lists ${quote(name)} a second time`];
    }
  }
  for (const [index, path] of sandbox.writable_paths.entries()) {
    const clash = RESERVED.find((other) => contains(other, path) || contains(path, other));
    if (clash) yield [['sandbox', 'writable_paths', index], `overlaps ${clash}, which is read-only`];
  }
  for (const [index, mount] of mounts.entries()) {
    const { path, mode } = mount;
    const covered = [...RESERVED, TMP, WORKSPACE, ...sandbox.writable_paths].find((other) => contains(path, other));
    // Parts of /etc may be added to the minimal one.
    const closed = mode === 'rw' ? RESERVED : RESERVED.filter((other) => other !== '/etc');
    const inside = closed.find((other) => contains(other, path));
    const field = ['mounts', index, 'path'];
    if (covered) yield [field, `would cover ${covered}, which the sandbox provides itself`];
    else if (inside && !isSystemToolchain(mount)) yield [field, `lies in ${inside}, which the sandbox provides itself`];
    else if (mounts.findIndex((other) => other.path === path) < index)
      yield [field, `lists ${quote(path)} a second time`];
  }
  for (const [index, path] of (sandbox.system_paths ?? []).entries()) {
    const own = [...RESERVED, TMP, WORKSPACE, ...sandbox.writable_paths];
    const clash = own.find((other) => contains(path, other) || (other !== '/etc' && contains(other, path)));
    if (clash) yield [['sandbox', 'system_paths', index], `overlaps ${clash}, which the sandbox provides itself`];
  }
  for (const [subject, { max_workspaces: most }] of Object.entries(settings.subjects ?? {})) {
    if (most && settings.workspaces.max_per_subject === 0)
      yield [
        ['subjects', subject, 'max_workspaces'],
        'must be 0, since workspaces.max_per_subject turns workspaces off',
      ];
  }
  yield* toolchainConflicts(mounts);
}

function* toolchainConflicts(mounts: Settings['mounts']): Generator<Conflict> {
  for (const [index, { path, bin = [], env = {} }] of mounts.entries()) {
    if (Object.hasOwn(env, 'PATH')) yield [['mounts', index, 'env', 'PATH'], "cannot be set here; use the mount's bin"];
    for (const [at, directory] of bin.map((each) => posix.resolve(path, each)).entries()) {
      const field = ['mounts', index, 'bin', at];
      if (!contains(path, directory)) yield [field, 'must be in its mount'];
      else if (directory.includes(':')) yield [field, 'has a ":", which a PATH cannot hold'];
      else if (innermost(mounts, directory)?.mode === 'rw')
        yield [field, "is writable, so one job could replace another's programs; give its mount the mode r"];
    }
  }
}
