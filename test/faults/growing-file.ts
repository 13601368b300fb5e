import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { parseLines } from '../support/fleet/cli.ts';

/** Gives a function that returns a file's lines of JSON so far, and reads each only once. */
export function followLines(file: string) {
  const lines = [];
  let position = 0;
  return () => {
    const fd = openSync(file, 'r');
    const added = Buffer.alloc(fstatSync(fd).size - position);
    readSync(fd, added, { position });
    closeSync(fd);
    const whole = added.lastIndexOf('\n') + 1;
    position += whole;
    for (const line of parseLines(added.toString('utf8', 0, whole))) lines.push(line);
    return lines;
  };
}
