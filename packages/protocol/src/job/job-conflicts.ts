// The rules about which of a job's fields go together.

import { findReferenceFault } from '../files/references.ts';
import { mustStayInside } from '../files/workspace-paths.ts';
import { stepConflicts } from '../steps/step-conflicts.ts';
import { COMMANDS } from './command-fields.ts';
import type { JobFields } from './job-fields.ts';
import { LIMIT_NAMES } from './limits.ts';
import { SESSION_OPERATIONS, WORKSPACE_OPERATIONS } from './operation.ts';
import { orchestratorConflicts } from './orchestrator-fields.ts';
import { OWN_LIMITS } from './session-fields.ts';

export const KINDS = ['argv', 'shell', 'python', 'http', 'operation', 'openSession', 'steps'] as const;

/** An error names these kinds only to a job that has used one. */
const ADVANCED_KINDS = ['operation', 'openSession', 'steps'];

const FIELD_KINDS = {
  args: ['python'],
  guard: ['shell'],
  context: ['shell', 'python'],
  notebook: ['python'],
  login: ['shell'],
  image: [...COMMANDS, 'openSession', 'steps'],
  user: [...COMMANDS, 'operation', 'openSession'],
  persist: [...COMMANDS, 'openSession'],
  cwd: [...COMMANDS, 'openSession', 'steps'],
  env: [...COMMANDS, 'openSession', 'steps'],
  minimalEnv: [...COMMANDS, 'openSession', 'steps'],
  secrets: [...COMMANDS, 'openSession', 'steps'],
  requests: [...COMMANDS, 'steps'],
  stdin: COMMANDS,
  openStdin: COMMANDS,
  pty: COMMANDS,
  collect: [...COMMANDS, 'steps'],
  collectTo: [...COMMANDS, 'operation', 'steps'],
  references: [...COMMANDS, 'operation', 'steps'],
  files: [...COMMANDS, 'operation', 'steps'],
  directories: [...COMMANDS, 'operation', 'steps'],
  session: [...COMMANDS, 'operation'],
  restoreLost: [...COMMANDS, 'operation', 'openSession', 'steps'],
  workspace: [...COMMANDS, 'operation', 'openSession', 'steps'],
  output: [...COMMANDS, 'http', 'steps'],
  language: [...COMMANDS, 'steps'],
} as const;

const FIELDS_WITH_KINDS = Object.entries(FIELD_KINDS);

const SESSIONS_FIELDS = ['image', 'workspace', 'persist', 'restoreLost', 'secrets', 'requires', 'language'] as const;

type Conflicts = Generator<[path: (string | number)[], message: string], void>;

export function* conflictsIn(job: JobFields): Conflicts {
  const given = KINDS.filter((kind) => job[kind] !== undefined);
  if (given.length !== 1) {
    const offered = KINDS.filter((kind) => !ADVANCED_KINDS.includes(kind) || given.includes(kind));
    return yield [[], `must have exactly one of ${offered.join(', ')}, but has ${given.join(' and ') || 'none'}`];
  }
  for (const [field, kinds] of FIELDS_WITH_KINDS) {
    if (job[field as keyof typeof FIELD_KINDS] === undefined || kinds.some((kind) => given.includes(kind))) continue;
    const named = kinds.filter((kind) => kind !== 'openSession' && kind !== 'steps');
    yield [[field === 'openStdin' ? 'stdin' : field], `is only for ${named.join(', ')} jobs`];
  }
  yield* fileConflicts(job);
  yield* job.session === undefined ? conflictsOutsideSession(job) : conflictsInSession(job);
  yield* liveConflicts(job);
  yield* orchestratorConflicts(job);
  if (job.steps) yield* stepConflicts(job.steps, job.env);
  if (job.steps && job.references?.stdin) yield [['stdin'], 'is for each step, and not for a job that has steps'];
  if (job.notebook && !job.context) yield [['notebook'], 'needs a context'];
  if (job.http && job.output?.onLimit) yield [['output', 'onLimit'], 'is only for commands'];
  for (const name of Object.keys(job.secrets ?? {}))
    if (Object.hasOwn(job.env ?? {}, name)) yield [['secrets', name], 'is in env too'];
}

function* fileConflicts(job: JobFields): Conflicts {
  const { operation, references } = job;
  for (const field of ['files', 'directories'] as const)
    if (job[field] && operation && operation.kind !== 'write') yield [[field], 'is only for the write operation'];
  if (job.collectTo && operation && !['read', 'list', 'download'].includes(operation.kind))
    yield [['collectTo'], 'is only for the read, list and download operations'];
  if (references?.stdin && (job.stdin || operation)) yield [['stdin'], 'is only for commands, and only once'];
  if (references?.files && operation && operation.kind !== 'write')
    yield [['files'], 'is only for the write operation'];
  const fault = references && findReferenceFault(references, job.files);
  if (fault) yield [['files', fault.path], fault.problem];
}

function* conflictsOutsideSession(job: JobFields): Conflicts {
  const { operation, workspace, persist, restoreLost } = job;
  if (SESSION_OPERATIONS.some((kind) => kind === operation?.kind))
    yield [['session'], `is required for the ${operation?.kind} operation`];
  else if (operation && workspace === undefined) yield [['workspace'], 'is required for an operation'];
  if (job.context) yield [['context'], 'needs a session, to be kept in'];
  if (operation?.writeId) yield [['operation', 'writeId'], 'needs a session'];
  if (job.login) yield [['login'], 'needs a session'];
  if (job.user && operation) yield [['user'], 'is for commands, and for the operations of a session'];
  if (job.openSession?.keepWorkspace && workspace === undefined)
    yield [['openSession', 'keepWorkspace'], 'needs a workspace'];
  if (persist && workspace === undefined) yield [['persist'], 'needs a workspace, to keep the files with'];
  if (restoreLost && workspace === undefined) yield [['restoreLost'], 'needs a workspace'];

  if (operation?.path?.startsWith('/')) yield [['operation', 'path'], mustStayInside(operation.path)];
  for (const [at, path] of job.directories?.entries() ?? [])
    if (path.startsWith('/')) yield [['directories', at], mustStayInside(path)];
  for (const files of [job.files, job.references?.files])
    for (const path of Object.keys(files ?? {}))
      if (path.startsWith('/')) yield [['files', path], mustStayInside(path)];
}

function* conflictsInSession(job: JobFields): Conflicts {
  const advice = "is the session's, and all its jobs share it; give it when you open the session";
  for (const field of SESSIONS_FIELDS) if (job[field] !== undefined) yield [[field], advice];
  for (const name of LIMIT_NAMES)
    if (job.limits?.[name] !== undefined && !OWN_LIMITS.includes(name)) yield [['limits', name], advice];
  if (job.operation?.writeId && job.references) yield [['operation', 'writeId'], 'is not for blobs and trees'];
  if (job.context && job.python !== undefined && job.pty)
    yield [['pty'], 'cannot be used with a Python context, whose interpreter outlives the terminal'];
  if (WORKSPACE_OPERATIONS.some((kind) => kind === job.operation?.kind))
    yield [['operation', 'kind'], 'is for a workspace; name that in place of the session'];
}

function* liveConflicts({
  pty,
  openStdin,
  stdin,
  references,
  retries,
  session,
  openSession,
  limits,
}: JobFields): Conflicts {
  if ((pty ?? openStdin) && (stdin ?? references?.stdin))
    yield [['stdin'], 'cannot be given in advance to a job with a terminal; write it once the job runs'];
  if (retries && (pty ?? openStdin))
    yield [['retries'], 'cannot be used with live input, which a second run would lack'];
  else if (retries && (session ?? openSession))
    yield [['retries'], 'cannot be used with a session, which ends with its worker'];
  if (openSession && limits?.timeoutMs !== undefined)
    yield [['limits', 'timeoutMs'], "is for each of a session's jobs; give the session a lifetimeMs"];
}
