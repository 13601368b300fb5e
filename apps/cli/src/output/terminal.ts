import { printable } from '@execfleet/protocol';

// Line breaks, tabs and colours: what output needs to look right, and nothing that can command a terminal.
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour starts with ESC
const HARMLESS = /([\n\r\t]|\u001b\[[\d;]{0,40}m)/;

const coloured = new Set<NodeJS.WriteStream>();

/** Prints a message for the user on stderr. */
export function printMessage(message: string): void {
  resetColours();
  process.stderr.write(`execfleet: ${message.split('\n').map(printable).join('\n')}\n`);
}

/** A line of data on stdout. It waits for a slow reader, so that memory stays flat. */
export function printLine(line: string): Promise<void> {
  return printLines([line]);
}

/** Control characters are escaped on a terminal. With `forAPerson` they are escaped in a pipe too, for pagers. */
export function printLines(lines: string[], forAPerson = false): Promise<void> {
  return write(
    process.stdout,
    lines.map((line) => `${forAPerson || process.stdout.isTTY ? printable(line) : line}\n`).join(''),
  );
}

export function printJson(value: object): Promise<void> {
  return printLine(JSON.stringify(value));
}

/** Writes a job's output: unchanged to a pipe or a file, and with control characters escaped to a terminal. */
export function writeJobOutput(stream: NodeJS.WriteStream, output: Buffer): Promise<void> {
  if (!stream.isTTY) return write(stream, output);
  if (output.includes('\u001b[')) coloured.add(stream);
  const pieces = String(output).split(HARMLESS);
  return write(stream, pieces.map((piece, index) => (index % 2 === 1 ? piece : printable(piece))).join(''));
}

/** Call this when a job's output has ended, so that its colours do not carry over. */
export function resetColours(): void {
  for (const stream of coloured) stream.write('\u001b[0m');
  coloured.clear();
}

/** Writes as it is. A failed write is reported by the stream's error event. */
export function write(stream: NodeJS.WriteStream, text: string | Buffer): Promise<void> {
  return new Promise((resolve) => (text.length === 0 ? resolve() : stream.write(text, () => resolve())));
}
