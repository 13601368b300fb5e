import { closeSync, existsSync, fstatSync, ftruncateSync, mkdirSync, openSync, readFileSync, readSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Archive, oldestIn, originalOf, readEvent } from '@execfleet/audit';
import { ExecfleetError, KIB, messageOf, printable } from '@execfleet/protocol';
import { replaceDurably } from '@execfleet/runtime';

const MAX_LINE_BYTES = 64 * KIB;
const MAX_PASS_MS = 500;

/** Returns a pass that copies a line for each finished job from the archive, and resolves to true if more is waiting. */
export function provenanceLogger(file: string, directory: string, archive: Archive): () => Promise<boolean> {
  const cursorFile = join(directory, 'provenance-mark');
  let next: number | undefined;
  // Fails at start-up if the file cannot be written.
  lastLineOf(file);

  /**
   * Finds the seq to resume from. The file's last line gives it, unless the file was rotated or belongs to another log.
   */
  async function resume(): Promise<number> {
    const line = lastLineOf(file);
    const seq = Number(/"seq":(\d{1,15})\}\n$/.exec(line)?.[1] ?? 1);
    const oldest = await oldestIn(archive);
    const isOurs = line !== '' && seq >= oldest && lineFor((await archive.page(seq)).entries[0]?.json ?? '') === line;
    const marked = existsSync(cursorFile) ? Number(readFileSync(cursorFile, 'utf8')) || 0 : 0;
    return Math.max(isOurs ? seq : 0, marked, oldest - 1) + 1;
  }

  return async () => {
    let from = next ?? (await resume());
    // If this pass fails, the next must work out its position from the file again.
    next = undefined;
    let [lines, more] = ['', true];
    for (const deadline = performance.now() + MAX_PASS_MS; more && performance.now() < deadline; ) {
      const page = await archive.page(from);
      lines += page.entries.map(({ json }) => lineFor(json)).join('');
      [more, from] = [page.next > from, page.next];
      await new Promise(setImmediate);
    }
    if (lines !== '') {
      const handle = await open(file, 'a', 0o640);
      await handle
        .appendFile(lines)
        .then(() => handle.datasync())
        .finally(() => handle.close());
      replaceDurably(cursorFile, String(from - 1));
    }
    next = from;
    return more;
  };
}

function lineFor(json: string): string {
  const event = json.includes('job.finished') ? readEvent(json) : undefined;
  if (!event) return '';
  const { kind, time, jobId, payload } = originalOf(event);
  return kind === 'job.finished' ? `${printable(JSON.stringify({ ...payload, jobId, time, seq: event.seq }))}\n` : '';
}

/** Returns the file's last complete line, and removes any partial line that a crash left after it. */
function lastLineOf(file: string): string {
  let fd: number | undefined;
  try {
    mkdirSync(dirname(file), { recursive: true });
    fd = openSync(file, 'a+', 0o640);
    const { size } = fstatSync(fd);
    const end = Buffer.alloc(Math.min(size, 2 * MAX_LINE_BYTES));
    readSync(fd, end, 0, end.length, size - end.length);
    const whole = end.lastIndexOf('\n') + 1;
    if (whole < end.length && !'{"attempt":'.startsWith(end.toString('utf8', whole, whole + 11)))
      throw new Error('it ends in text that is not a provenance line');
    if (whole < end.length) ftruncateSync(fd, size - end.length + whole);
    return end.toString('utf8', whole < 2 ? 0 : end.lastIndexOf('\n', whole - 2) + 1, whole);
  } catch (error) {
    throw new ExecfleetError('invalid_args', `cannot write the provenance log at ${file}: ${messageOf(error)}`);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
