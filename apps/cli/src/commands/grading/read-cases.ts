import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ExecfleetError, formatBytes, messageOf, quote, TRANSFER_BOUNDS } from '@execfleet/protocol';
import type { GradingCase } from '@execfleet/sdk';
import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { openInput } from '../../input/input-file.ts';

/** Each NAME.in below the directory, in the order of their names, with its NAME.ans or NAME.out if there is one. */
export async function readCases(directory: string, needsAnswers: boolean): Promise<GradingCase[]> {
  const paths = await readdir(directory, { recursive: true }).catch((error: unknown) => {
    throw new ExecfleetError('invalid_args', `cannot read the cases in ${quote(directory)}: ${messageOf(error)}`);
  });
  const names = paths.flatMap((path) => (path.endsWith('.in') ? [path.slice(0, -'.in'.length)] : []));
  if (names.length === 0) throw new ExecfleetError('invalid_args', `${quote(directory)} has no file named NAME.in`);

  const cases: GradingCase[] = [];
  let room = TRANSFER_BOUNDS.bytes;
  async function read(path: string): Promise<Buffer> {
    const bytes = await readBytes(join(directory, path), 'a case', room);
    room -= bytes.length;
    return bytes;
  }
  for (const name of names.sort(new Intl.Collator('en', { numeric: true }).compare)) {
    const answer = [`${name}.ans`, `${name}.out`].find((path) => paths.includes(path));
    if (needsAnswers && !answer)
      throw new ExecfleetError('invalid_args', `the case ${quote(name)} has no .ans or .out file beside its .in`);
    cases.push({ name, input: await read(`${name}.in`), answer: answer && (await read(answer)) });
  }
  return cases;
}

export async function readBytes(file: string, what: string, maxBuffer = TRANSFER_BOUNDS.bytes): Promise<Buffer> {
  return getStreamAsBuffer(await openInput(file, what), { maxBuffer }).catch((error: unknown) => {
    if (!(error instanceof MaxBufferError)) throw error;
    const most = formatBytes(TRANSFER_BOUNDS.bytes);
    throw new ExecfleetError(
      'invalid_args',
      `with ${quote(file)}, the files have more than the ${most} that a job can take`,
    );
  });
}
