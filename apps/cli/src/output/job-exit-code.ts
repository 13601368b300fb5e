// How the command line reports a job's outcome: its exit code, and messages about limits and lost output.
import { describeBackgroundKilled, describeLimitHit, formatBytes, sha256, signalNumber } from '@execfleet/protocol';
import type { Result } from '@execfleet/sdk';
import { EXIT } from './exit-codes.ts';

/** `settingFor` names a limit as this command's user would write it. */
export function* describeLimits(
  { limitsHit = [], backgroundKilled, provenance }: Result,
  settingFor: (limit: string) => string | undefined = () => undefined,
): Generator<string> {
  for (const name of limitsHit)
    yield `${describeLimitHit(name, provenance.limits, formatBytes)}; raise ${settingFor(name) ?? `limits.${name}`}`;
  if (backgroundKilled)
    yield `${describeBackgroundKilled(backgroundKilled)}; end the script with \`wait\` to let such work finish`;
}

/** For output that was printed from the result. */
export function* describeOutputLoss(result: Result): Generator<string> {
  for (const stream of ['stdout', 'stderr'] as const) {
    if (result[`${stream}Truncated`] && !result.evicted) {
      yield `${stream} was cut from ${result[`${stream}Bytes`]} bytes; --output keeps more`;
    } else if (result[stream].includes('\ufffd') && sha256(result[stream]) !== result.provenance.sha256[stream]) {
      yield `${stream} was not UTF-8, and some bytes were replaced; --encoding base64 keeps them`;
    }
  }
}

export function exitCodeOf({ outcome, ok, exitCode, signal, error }: Result): number {
  switch (outcome) {
    case 'exited':
      // With an error, some of its output or files did not come back. Without one, a step's output was wrong.
      return exitCode || (error ? EXIT.fleetFault : Number(!ok));
    case 'signaled':
      return EXIT.signalBase + signalNumber(signal ?? '');
    case 'timed_out':
    case 'cpu_limit':
      return EXIT.timedOut;
    case 'memory_limit':
    case 'disk_limit':
      return EXIT.signalBase + signalNumber('SIGKILL');
    case 'output_limit':
      return EXIT.signalBase + signalNumber('SIGXFSZ');
    case 'denied':
      return EXIT.cannotRun;
    case 'failed':
      if (error?.code !== 'start_failed') return EXIT.fleetFault;
      return error.errno === 'ENOENT' && error.field !== 'cwd' ? EXIT.noSuchProgram : EXIT.cannotRun;
    case 'cancelled':
    case 'expired':
    case 'worker_lost':
      return EXIT.fleetFault;
  }
}
