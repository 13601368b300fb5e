// Runs the fleet's own scripts on files that came from an image or a root job, with no more privilege than such a job.
import {
  DAY_MS,
  FIXED_PATH,
  GIB,
  type HostFacts,
  KIB,
  LIMIT_RANGES,
  MIB,
  type Mount,
  TMP,
  WORKSPACE,
} from '@execfleet/protocol';
import { Lease } from '../lease.ts';
import { planOf } from '../probe/probe.ts';
import { type HostMap, mapHost, withWorkspace } from '../rootfs/host-map.ts';
import type { RootTask, Run, Sandbox } from '../sandbox.ts';

const LIMITS = {
  ...{ timeoutMs: DAY_MS, cpuMs: DAY_MS, graceMs: 0, memoryBytes: GIB, scratchBytes: 64 * MIB },
  ...{ fileBytes: LIMIT_RANGES.fileBytes.max, openFiles: 1024, outputBytes: 4 * KIB },
};

export function runRootTask(
  runnerOn: (map: HostMap) => Pick<Sandbox, 'run'> & { host: HostFacts },
  task: RootTask,
): Promise<Run> {
  const { script, args = [], directory, show = {}, quotaBytes, signal, onOutput } = task;
  const onHost = withWorkspace(mapHost({ mounts: [], hidden: [] }), directory);
  const { host, run } = runnerOn({ ...onHost, sourceOf: (mount) => show[mount.path] ?? onHost.sourceOf(mount) });
  const base = planOf(host, script, LIMITS);
  const mount = (path: string, kind: Mount['kind']): Mount => ({ path, kind, area: path, writable: kind !== 'host' });
  const mounts = [
    ...base.mounts,
    ...[mount(TMP, 'scratch'), mount(WORKSPACE, 'workspace')],
    ...Object.keys(show).map((path) => mount(path, 'host')),
  ];
  const command = { argv: [...base.argv, 'sh', ...args], cwd: WORKSPACE, env: { PATH: FIXED_PATH.join(':') } };
  return run({ ...base, ...command, mounts, quotaBytes, isRoot: true, output: { keep: 'tail' } }, new Lease(DAY_MS), {
    signal,
    audit: async () => {},
    onOutput: (_, piece) => onOutput?.(piece.toString()),
  });
}
