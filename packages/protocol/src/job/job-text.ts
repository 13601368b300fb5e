// A job as JSON text.

import { formatBytes } from '../encoding/quantities.ts';
import { printable } from '../encoding/text.ts';
import { ExecfleetError, messageOf } from '../errors/errors.ts';
import { TRANSFER_BOUNDS } from '../files/contents.ts';
import { JOB_BOUNDS } from './command-fields.ts';

const MAX_STRINGS = 12 * TRANSFER_BOUNDS.files;

/** The JSON value in a job's text, not yet validated. */
export function readJobJson(text: string, whole = 'the job'): unknown {
  const bytes = Buffer.byteLength(text);
  if (bytes > JOB_BOUNDS.jsonWithInputsBytes) throw jobTooLong(JOB_BOUNDS.jsonWithInputsBytes);
  if (bytes > JOB_BOUNDS.jsonBytes && !isMostlyContent(text)) throw jobTooLong();
  try {
    return JSON.parse(text);
  } catch (error) {
    // V8 quotes the text around the fault, which may be an env value.
    const reason = messageOf(error).replace(/, (\.\.\.)?".*is not valid JSON$/s, '');
    throw new ExecfleetError('invalid_args', `${whole} is not valid JSON: ${printable(reason)}`);
  }
}

export function jobTooLong(limit = JOB_BOUNDS.jsonBytes): ExecfleetError {
  const inputs =
    limit === JOB_BOUNDS.jsonBytes
      ? ', apart from stdin and files'
      : `; stdin and files may have ${formatBytes(TRANSFER_BOUNDS.bytes)} together`;
  const message = `the job is longer than ${formatBytes(limit)} of JSON${inputs}`;
  return new ExecfleetError('invalid_args', message, { tooLarge: true });
}

/** Long strings are cheap to parse, but as many bytes of brackets would take gigabytes. */
function isMostlyContent(text: string): boolean {
  let [outside, strings] = [text.length, 0];
  for (let start = text.indexOf('"'); start >= 0; ) {
    let end = text.indexOf('"', start + 1);
    while (end >= 0 && isEscaped(text, end)) end = text.indexOf('"', end + 1);
    if (end < 0 || ++strings > MAX_STRINGS) return false;
    outside -= end - start;
    start = text.indexOf('"', end + 1);
  }
  return outside <= JOB_BOUNDS.jsonBytes;
}

function isEscaped(text: string, at: number): boolean {
  let backslashes = 0;
  while (text[at - 1 - backslashes] === '\\') backslashes++;
  return backslashes % 2 === 1;
}
