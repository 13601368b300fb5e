import { addAbortSignal, type Readable } from 'node:stream';
import {
  decodeText,
  ExecfleetError,
  isPlainObject,
  JOB_BOUNDS,
  type JobError,
  jobTooLong,
  messageOf,
  type Result,
  readJobJson,
} from '@execfleet/protocol';
import { type OrchestrationFlags, orchestrationFrom, withDefaults } from '../flags/orchestration-flags.ts';
import { openInput } from './input-file.ts';
import { type Line, splitLines } from './lines.ts';

const LONGEST_JOB_BYTES = JOB_BOUNDS.jsonWithInputsBytes;
/** The memory that each extra line of a multi-line job takes, beyond its bytes. */
const LINE_OVERHEAD_BYTES = 256;

export interface JobEntry {
  /** `file:line` */
  origin: string;
  /** Not yet validated. An `ExecfleetError` if it could not even be read. */
  job: unknown;
}

/** Opens at once, so that a wrong name is reported before anything starts. `-` is stdin. The flags apply to every job. */
export async function openJobFile(
  file: string,
  signal: AbortSignal,
  flags: OrchestrationFlags = {},
): Promise<AsyncGenerator<JobEntry>> {
  const defaults = orchestrationFrom(flags);
  const input = addAbortSignal(signal, await openInput(file, 'jobs'));
  // Without a listener, an error before the iteration starts would crash the process. The iteration reports it.
  input.on('error', () => {});
  async function* entries(): AsyncGenerator<JobEntry> {
    for await (const { origin, job } of readJobs(input, file === '-' ? 'stdin' : file, signal))
      yield { origin, job: withDefaults(job, defaults) };
  }
  return entries();
}

export function errorWithOrigin(origin: string, error: JobError): JobError {
  return { ...error, message: `${origin}: ${error.message}` };
}

export function wasQueued({
  provenance,
  evicted,
}: {
  provenance: { submittedAt: string | null };
  evicted?: true;
}): boolean {
  return provenance.submittedAt !== null || evicted === true;
}

/** Adds `file:line` to a refusal. A stored result is left unchanged, because the audit trail holds its digest. */
export function resultWithOrigin(origin: string, result: Result): Result {
  return result.error && !wasQueued(result) ? { ...result, error: errorWithOrigin(origin, result.error) } : result;
}

async function* readJobs(input: Readable, name: string, signal: AbortSignal): AsyncGenerator<JobEntry> {
  try {
    for await (const lines of gatherValues(splitLines(input, LONGEST_JOB_BYTES))) {
      const origin = `${name}:${lines[0]?.number}`;
      const value = valueOn(lines);
      const isListOfJobs = Array.isArray(value) && value.length > 0 && value.every(isPlainObject);
      if (isListOfJobs) yield* value.map((job, index) => ({ origin: `${origin}: job ${index + 1}`, job }));
      else yield { origin, job: value };
    }
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  }
}

/** Groups lines into JSON values. Each line is one value, unless a lone "{" or "[" starts a pretty-printed one. */
async function* gatherValues(lines: AsyncIterable<Line>): AsyncGenerator<Line[]> {
  let open: Line[] = [];
  let openBytes = 0;
  let previous = '';
  for await (const line of lines) {
    const text = textOf(line) ?? '?';
    if (text === '') continue;
    const indented = /^[ \t]/.test(line.bytes?.toString('latin1', 0, 1) ?? '');
    const closes = !indented && /^[\]}]$/.test(text);
    const continues = open.length > 0 && (indented || closes || text.endsWith(',') || previous.endsWith(','));
    previous = text;
    if (!continues) {
      if (open.length > 0) yield open;
      [open, openBytes] = [[], 0];
    }
    openBytes += (line.bytes?.length ?? Infinity) + (open.length > 0 ? LINE_OVERHEAD_BYTES : 0);
    // Past the size limit, drop the lines and keep only a marker that the value was too long.
    if (openBytes <= LONGEST_JOB_BYTES) open.push(line);
    else open = [{ number: (open[0] ?? line).number, bytes: undefined }];
    if (continues ? closes : !/^[[{]$/.test(text)) yield open.splice(0);
  }
  if (open.length > 0) yield open;
}

function textOf({ bytes }: Line): string | undefined {
  return bytes && decodeText(bytes)?.trim();
}

function valueOn(lines: Line[]): unknown {
  if (lines.some(({ bytes }) => !bytes)) return jobTooLong(LONGEST_JOB_BYTES);
  const texts = lines.map(textOf);
  if (texts.includes(undefined))
    return new ExecfleetError('invalid_args', 'the line is not UTF-8; save the file as UTF-8');
  const json = texts.join('\n');
  try {
    return readJobJson(json);
  } catch (error) {
    const position = lines.length > 1 && /position (\d+)/.exec(messageOf(error))?.[1];
    if (!position) return error;
    const line = lines[json.slice(0, Number(position)).split('\n').length - 1];
    return new ExecfleetError('invalid_args', messageOf(error).replace(/position \d+.*/, `line ${line?.number}`));
  }
}
