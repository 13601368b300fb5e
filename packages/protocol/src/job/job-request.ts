// What the audit trail says of a job's command.
import { auditedArgv } from '../api/audit-event.ts';
import type { JobRequest } from '../api/history.ts';
import { isExecfleetError } from '../errors/errors.ts';
import { nameOfStep } from '../steps/step-fields.ts';
import { type Job, kindOf, parseStoredJob } from './job.ts';
import { readJobJson } from './job-text.ts';

export interface Interpreters {
  shell: string;
  python: string;
}

/** Stand-ins for a job that no worker has read, since it is the worker's policy that names the programs. */
const UNCHOSEN: Interpreters = { shell: 'shell', python: 'python' };

/** The program and its arguments, or for a job that runs no command, words that say what it does. */
export function argvWith(job: Job, interpreters: Interpreters): string[] {
  const { argv, shell, python, args = [], http, operation, files, references } = job;
  if (job.openSession) return ['open session'];
  if (job.steps) return ['steps', ...job.steps.map(nameOfStep)];
  if (operation?.kind === 'extend')
    return Object.entries(operation).map(([name, value]) => (name === 'kind' ? String(value) : `${name}=${value}`));
  if (operation) {
    const target = operation.path ?? operation.snapshot ?? operation.port?.toString();
    return [operation.kind, ...(target === undefined ? Object.keys({ ...files, ...references?.files }) : [target])];
  }
  if (http) return [http.method, http.url.replace(/\?.*/s, '')];
  if (shell !== undefined) return [interpreters.shell, '-c', '--', shell];
  return python === undefined ? (argv ?? []) : [interpreters.python, '-c', python, ...args];
}

/** Reveals no more than a worker's audit event would. */
export function requestOf(job: Job, interpreters = UNCHOSEN): JobRequest {
  const { argv, truncated } = auditedArgv(argvWith(job, interpreters));
  const { cwd = null, env = {}, workspace, session, image } = job;
  return { kind: kindOf(job), argv, truncated, cwd, env: Object.keys(env), workspace, session, image };
}

/** The job in a record, or undefined if that is not a valid one. */
export function readStoredJob(json: string): Job | undefined {
  try {
    return parseStoredJob(readJobJson(json));
  } catch (error) {
    if (isExecfleetError(error)) return undefined;
    throw error;
  }
}
