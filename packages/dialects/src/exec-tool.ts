// The Exec tool: an argv, and no shell.
import {
  type JobError,
  jobErrorFrom,
  KIB,
  MIB,
  parseBounded,
  quote,
  type Result,
  signalNumber,
} from '@execfleet/protocol';
import { z } from 'zod';
import {
  type CallOptions,
  faultOf,
  type Runner,
  ranOutOfTime,
  type Tool,
  type ToolReply,
  withoutNulls,
} from './runner.ts';

const isAbsolute = (path: string | undefined): boolean => path === undefined || path.startsWith('/');

const argsSchema = z.strictObject({
  argv: z
    .array(z.string().min(1))
    .min(1)
    .refine(([program]) => isAbsolute(program), {
      path: [0],
      error: ({ input }) => `must be an absolute path, not ${quote(Array.isArray(input) ? input[0] : input)}`,
    })
    .describe('The absolute path of a program, and then its arguments'),
  cwd: z.string().refine(isAbsolute, 'must be an absolute path').optional().describe('An absolute path'),
  env: z.record(z.string(), z.string()).optional().describe('Added to a fixed safe list. Names may not start with "_"'),
  timeout_s: z.number().min(1).max(600).optional().describe('60 by default'),
  max_output_bytes: z
    .int()
    .min(KIB)
    .max(4 * MIB)
    .optional()
    .describe('Kept of each stream; 262144 by default'),
});

export interface ExecResult {
  /** Minus the signal's number, if a signal ended the program. */
  exit_code: number;
  stdout: string;
  stderr: string;
  stdout_truncated: boolean;
  stderr_truncated: boolean;
  duration_s: number;
  timed_out: boolean;
}

export type ExecAnswer = { ok: true; result: ExecResult } | { ok: false; error: string; message: string };

export function execTool(runner: Runner): Tool<ExecAnswer> {
  return {
    name: 'Exec',
    description:
      'Runs one program in a sandbox, and returns its exit code and output. There is no shell: arguments are passed exactly as written.',
    inputSchema: z.toJSONSchema(argsSchema),
    call: async (args, options) => (await callExec(runner, args, options)).answer,
  };
}

export async function callExec(runner: Runner, args: unknown, options?: CallOptions): Promise<ToolReply<ExecAnswer>> {
  try {
    const { timeout_s, max_output_bytes, ...command } = parseBounded(argsSchema, withoutNulls(args), 'args');
    // This format's defaults equal the fleet's. Leaving them unset lets a lower ceiling apply instead of denying the
    // job.
    const limits = { timeoutMs: timeout_s && Math.round(timeout_s * 1000), outputBytes: max_output_bytes };
    const result = await runner.run({ ...command, limits, minimalEnv: true }, options);
    if (result.error && result.outcome === 'denied') return execFailure(result.error);
    const fault = faultOf(result);
    // The job may have run, so leave out `error`: the gateway would turn it into a status that invites a retry.
    if (fault) return { answer: { ok: false, error: 'tool_failed', message: fault } };
    return { answer: { ok: true, result: execResult(result) } };
  } catch (thrown) {
    return execFailure(jobErrorFrom(thrown));
  }
}

export function execFailure(error: JobError): ToolReply<ExecAnswer> {
  return { answer: { ok: false, error: error.code, message: error.message }, error };
}

function execResult(result: Result): ExecResult {
  // A job that was stopped may have exited by itself, in which case it has an exit code and this signal is unused.
  const signal = result.signal ?? (result.outcome === 'memory_limit' ? 'SIGKILL' : 'SIGTERM');
  return {
    exit_code: result.exitCode ?? -signalNumber(signal),
    stdout: result.stdout,
    stderr: result.stderr,
    stdout_truncated: result.stdoutTruncated,
    stderr_truncated: result.stderrTruncated,
    duration_s: result.usage.wallMs / 1000,
    timed_out: ranOutOfTime(result),
  };
}
