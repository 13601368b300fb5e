import type { OutputOptions, StoredResult } from '@execfleet/protocol';
import type { Run } from '@execfleet/sandbox';

/** The fields of a result that say how a command ended and what it wrote. A job has them, and so has each step. */
export function endingOf(run: Run, output?: OutputOptions) {
  const { outcome, exitCode, signal, error, stdout, stderr, limitsHit, backgroundKilled } = run;
  return {
    ...{ outcome, exitCode, signal, error, limitsHit, backgroundKilled },
    ok: exitCode === 0 && error === null,
    stdout: stdout.text,
    stderr: stderr.text,
    stdoutBytes: stdout.bytes,
    stderrBytes: stderr.bytes,
    stdoutCharacters: stdout.characters,
    stderrCharacters: stderr.characters,
    stdoutTruncated: stdout.truncated,
    stderrTruncated: stderr.truncated,
    stdoutCutAt: stdout.cutAt,
    stderrCutAt: stderr.cutAt,
    encoding: output?.encoding === 'base64' ? 'base64' : undefined,
  } satisfies Partial<StoredResult>;
}
