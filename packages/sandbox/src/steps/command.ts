import { type CommandPlan, innermost, JOB_BOUNDS, type Limits, MIB, withoutSplitCharacter } from '@execfleet/protocol';
import { cpuDeadlineUs } from '../cgroup/parent.ts';
import type { DiskUsage } from '../disk/disk-usage.ts';
import type { Step } from '../launcher/wire.ts';

/** A workspace is measured if the disk's free space changes by this much while its job runs. */
const ESTIMATED_BYTES = 16 * MIB;

/** The steps that start a job in a prepared sandbox. */
export function commandSteps(plan: CommandPlan, used: DiskUsage | undefined): Step[] {
  const { bytes: usedBytes = 0, estimateForMs = 0 } = used ?? {};
  const { program, limits, quotaBytes } = plan;
  // An overlay gives its files numbers of its own. No other job can change them, so there is nothing to check.
  const mayBeOnOverlay = plan.image && (innermost(plan.mounts, program.realPath)?.kind ?? 'system') === 'system';
  const file = mayBeOnOverlay ? undefined : program.file;
  return [
    ['program', program.path],
    ...(file ? [['same-file', file.device, file.inode, file.changedNs] satisfies Step] : []),
    ['cwd', plan.cwd],
    ...argvWithinKernelLimit(plan).map((argument): Step => ['arg', argument]),
    ...Object.entries(plan.env).map(([name, value]): Step => ['env', `${name}=${value}`]),
    deadlinesStep(limits),
    ...(plan.stdin ? [['stdin'] satisfies Step] : []),
    ...(plan.awaitsOutputMs ? [['await-output', plan.awaitsOutputMs * 1000] satisfies Step] : []),
    ...(plan.collect ? [['linger'] satisfies Step] : []),
    ...(quotaBytes === undefined ? [] : [['used', usedBytes] satisfies Step]),
    // Only a walk finds a file that has reached its limit.
    ...(estimateForMs > 0
      ? [
          [
            'estimate',
            Math.round(estimateForMs * 1000),
            Math.min(limits.fileBytes / 2, ESTIMATED_BYTES) | 0,
          ] satisfies Step,
        ]
      : []),
    // A workspace over its quota allows no writes, or each job could add more before it is stopped. Removing files
    // still works.
    ...(usedBytes > (quotaBytes ?? Infinity) ? [['rlimit', 'fsize', 0, 0] satisfies Step] : []),
  ];
}

export function deadlinesStep(limits: Limits): Step {
  return ['deadlines', limits.timeoutMs * 1000, cpuDeadlineUs(limits), limits.graceMs * 1000];
}

// Linux takes 128 KiB in one argument. A longer source goes in pieces, which the interpreter joins.
function argvWithinKernelLimit({ kind, argv }: CommandPlan): string[] {
  const sourceAt = kind === 'shell' ? 3 : 2;
  const source = argv[sourceAt] ?? '';
  if (kind === 'argv' || Buffer.byteLength(source) <= JOB_BOUNDS.stringBytes) return argv;

  const [interpreter = '', ...options] = argv.slice(0, sourceAt);
  const pieces = split(Buffer.from(source));
  if (kind === 'shell') {
    const joined = pieces.map((_, index) => `\${${index + 1}}`).join('');
    return [interpreter, ...options, `eval "set --; ${joined}"`, interpreter, ...pieces];
  }
  const joined = `''.join([__import__('sys').argv.pop(1) for _ in range(${pieces.length})])`;
  return [
    interpreter,
    ...options,
    `exec(compile(${joined}, '<string>', 'exec'))`,
    ...pieces,
    ...argv.slice(sourceAt + 1),
  ];
}

function split(bytes: Buffer): string[] {
  if (bytes.length === 0) return [];
  const piece = withoutSplitCharacter(bytes.subarray(0, JOB_BOUNDS.stringBytes));
  return [piece.toString(), ...split(bytes.subarray(piece.length))];
}
