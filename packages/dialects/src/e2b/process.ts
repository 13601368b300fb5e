// A command is a job in the sandbox's session.
import {
  describeEnding,
  ExecfleetError,
  type Job,
  type JobInput,
  ptySchema,
  type StoredResult,
  sha256,
} from '@execfleet/protocol';
import { join } from 'shlex';
import { z } from 'zod';
import { timedOut } from './errors.ts';
import { absolutePath, type User } from './users.ts';

const BASH = '/bin/bash';
const TERMINAL = `exec "$0" -i`;

/** Above every real process id, so that `kill` in the sandbox cannot hit another process by it. */
const FIRST_PID = 2 ** 22 + 1;

export const startSchema = z.object({
  process: z.object({
    cmd: z.string().min(1),
    args: z.array(z.string()).default([]),
    envs: z.record(z.string(), z.string()).default({}),
    cwd: z.string().optional(),
  }),
  pty: z.object({ size: ptySchema.prefault({}) }).optional(),
  tag: z.string().max(256).optional(),
  stdin: z.boolean().default(true),
});

export const selectorSchema = z.object({ process: z.object({ pid: z.int().optional(), tag: z.string().optional() }) });

export const inputSchema = selectorSchema.extend({
  input: z.object({ stdin: z.base64().optional(), pty: z.base64().optional() }),
});

export const resizeSchema = selectorSchema.extend({ pty: z.object({ size: ptySchema }) });

export const signalSchema = selectorSchema.extend({
  signal: z
    .literal(['SIGNAL_SIGKILL', 9, 'SIGNAL_SIGTERM', 15])
    .transform((given) => (given === 9 || given === 'SIGNAL_SIGKILL' ? 'SIGKILL' : 'SIGTERM')),
});

/** The SDKs wrap a script in `bash -l -c`. Taken out of that, it is what the guard checks and the audit trail shows. */
function scriptOf(cmd: string, args: string[]): string {
  const [first, second, script] = args;
  if (cmd === BASH && args.length === 3 && first === '-l' && second === '-c') return script || ':';
  return cmd === BASH && args.join(' ') === '-i -l' ? TERMINAL : `exec ${join([cmd, ...args])}`;
}

export function commandJob(
  { process: { cmd, args, envs, cwd }, pty, tag, stdin }: z.output<typeof startSchema>,
  user: User,
  timeoutMs: number | 'max',
): JobInput {
  return {
    ...{ shell: scriptOf(cmd, args), login: true, user, env: envs, cwd: absolutePath(cwd, user) },
    ...{ limits: { timeoutMs }, output: { paced: true, keep: 'ends' } },
    ...(pty ? { pty: pty.size } : stdin && { stdin: { open: true } }),
    ...(tag !== undefined && { metadata: { tag } }),
  };
}

/** Any gateway can tell it from the job's id. */
export function pidOf(jobId: string): number {
  return FIRST_PID + (Number.parseInt(sha256(jobId).slice(0, 8), 16) % (2 ** 31 - FIRST_PID));
}

/** Undefined for the session's other jobs, such as its file operations. */
export function processOf(id: string, { login, shell, env = {}, cwd, metadata }: Job) {
  if (!login || shell === undefined) return undefined;
  const args = shell === TERMINAL ? ['-i', '-l'] : ['-l', '-c', shell];
  return { pid: pidOf(id), tag: metadata?.tag, config: { cmd: BASH, args, envs: env, cwd } };
}

/** For a job that has no `error`. Throws if it timed out or was cancelled, which must not pass for an exit code. */
export function endEventOf(result: StoredResult): object {
  const { outcome, exitCode, signal, provenance } = result;
  if (exitCode !== null) {
    const status = `exit status ${exitCode}`;
    return { exitCode, exited: true, status, ...(exitCode !== 0 && { error: status }) };
  }
  const why = describeEnding(result, provenance.limits) ?? outcome;
  if (outcome === 'timed_out') throw timedOut(`the command ${why}`);
  if (outcome === 'cancelled') throw new ExecfleetError('unavailable', `the command's job ${result.id} was cancelled`);
  const status = outcome === 'signaled' && signal === 'SIGKILL' ? 'signal: killed' : why;
  return { exitCode: -1, exited: false, status, error: status };
}
