// A submission as a client reads it: the fields that it asked for, with the texts in base64 or as they are.
import { isUtf8 } from 'node:buffer';
import { ExecfleetError, type JobStatus, KIB, printable, type StoredResult } from '@execfleet/protocol';
import { echoIn } from './echo.ts';
import { outcomeOf } from './outcome.ts';
import { LIMIT_SETTING_NAMES } from './settings.ts';
import { STATUSES } from './statuses.ts';

const DEFAULT_FIELDS = ['stdout', 'time', 'memory', 'stderr', 'token', 'compile_output', 'message', 'status'];

const RESULT_FIELDS = [
  ...DEFAULT_FIELDS,
  'status_id',
  'exit_code',
  'exit_signal',
  'wall_time',
  'created_at',
  'finished_at',
];

const REQUEST_FIELDS = [
  ...['source_code', 'language_id', 'language', 'stdin', 'expected_output', 'additional_files', 'callback_url'],
  ...['compiler_options', 'command_line_arguments', 'number_of_runs', 'redirect_stderr_to_stdout', 'enable_network'],
  ...[...LIMIT_SETTING_NAMES, 'cpu_extra_time'],
  ...['enable_per_process_and_thread_time_limit', 'enable_per_process_and_thread_memory_limit'],
];

const ALL_FIELDS = [...RESULT_FIELDS, ...REQUEST_FIELDS];

/** Four such streams, in base64, fit in the 1 MiB that a callback may have. */
const CALLBACK_STREAM_BYTES = 180 * KIB;

export const NOT_UTF8 = 'some attributes cannot be converted to UTF-8, use base64_encoded=true query parameter';

export interface ViewOptions {
  fields: string[] | '*';
  isBase64: boolean;
  /** Of each stream. */
  maxBytes?: number;
}

export function parseFields(written = ''): ViewOptions['fields'] {
  const fields = written.split(',').flatMap((field) => field.trim() || []);
  const unknown = fields.filter((field) => field !== '*' && !ALL_FIELDS.includes(field));
  if (unknown.length > 0)
    throw new ExecfleetError('invalid_args', `invalid fields: [${printable(unknown.join(', ').slice(0, 200))}]`);
  return fields.includes('*') ? '*' : fields.length > 0 ? fields : DEFAULT_FIELDS;
}

/** Undefined if a text is not UTF-8, and base64 was not asked for. */
export function viewOf(
  job: JobStatus<StoredResult>,
  { fields, isBase64, maxBytes }: ViewOptions,
): Record<string, unknown> | undefined {
  const values = valuesOf(job, maxBytes);
  // A client may copy every field over its own, so `*` leaves out those of the request that are not known here.
  const names = fields === '*' ? [...RESULT_FIELDS, ...REQUEST_FIELDS.filter((name) => name in values)] : fields;
  const view: Record<string, unknown> = {};
  for (const name of names) {
    const value = values[name] ?? null;
    const isEncoded = isBase64 || name === 'additional_files';
    if (!Buffer.isBuffer(value)) view[name] = value;
    else if (!isEncoded && !isUtf8(value)) return undefined;
    else view[name] = value.toString(isEncoded ? 'base64' : 'utf8') || null;
  }
  return view;
}

/** The body of Judge0's callback: the default fields, with every text in base64. */
export function judge0Callback(result: StoredResult): Record<string, unknown> {
  const job = { id: result.id, state: 'finished', subject: '', result } as const;
  return { ...viewOf(job, { fields: DEFAULT_FIELDS, isBase64: true, maxBytes: CALLBACK_STREAM_BYTES }) };
}

function valuesOf(job: JobStatus<StoredResult>, maxBytes?: number): Record<string, unknown> {
  if (job.state !== 'finished') {
    const status = job.state === 'waiting' ? STATUSES.inQueue : STATUSES.processing;
    return { token: job.id, status, status_id: status.id };
  }
  const outcome = outcomeOf(job.result, maxBytes);
  const { submittedAt, finishedAt } = job.result.provenance;
  return {
    ...{ ...echoIn(job.result), ...outcome, token: job.id, status_id: outcome.status.id },
    ...{ created_at: submittedAt, finished_at: finishedAt || null },
  };
}
