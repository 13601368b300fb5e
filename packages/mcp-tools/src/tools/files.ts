import { isUtf8 } from 'node:buffer';
import { ExecfleetError, quote, type Result, sandboxPathSchema, TRANSFER_BOUNDS } from '@execfleet/protocol';
import { z } from 'zod';
import { imageOf } from '../answers/images.ts';
import { fileText, listingText, maskedNote } from '../answers/result-text.ts';
import { type Call, tool, type WorkspaceTool } from './tool.ts';

const IN_WORKSPACE = "Absolute, or counted from /workspace whatever the shell's directory is";

const READS = { readOnlyHint: true, openWorldHint: false };

const lineNumber = z.int().min(1).optional();

const editSchema = z.strictObject({
  path: sandboxPathSchema.describe(IN_WORKSPACE),
  old_string: z.string().min(1).describe('Exactly as the file has it, with its spaces and line breaks'),
  new_string: z.string(),
  replace_all: z.boolean().optional().describe('Without this, old_string must be in the file exactly once'),
});

export function fileTools(): WorkspaceTool[] {
  return [
    tool(
      {
        name: 'read_file',
        title: 'Read a file',
        description: 'Reads a text file, or some of its lines, or shows a picture. Of a long text it gives both ends.',
        annotations: READS,
      },
      z
        .strictObject({
          path: sandboxPathSchema.describe(IN_WORKSPACE),
          start_line: lineNumber.describe('From 1'),
          end_line: lineNumber.describe('Included'),
        })
        .refine(({ start_line = 1, end_line = Infinity }) => start_line <= end_line, {
          path: ['end_line'],
          error: 'must not be before start_line',
        }),
      { path: 'a' },
      ({ path, ...range }) => ({
        job: { operation: { kind: 'read', path } },
        describe(result, share) {
          const { bytes, masked } = fileIn(result);
          const picture = imageOf(bytes);
          if (picture) return picture;
          const read = fileText(bytes, range, share);
          return masked ? { ...read, note: read.note ?? maskedNote(path) } : read;
        },
      }),
    ),
    tool(
      {
        name: 'write_file',
        title: 'Write a file',
        description: 'Makes or replaces a file, and makes its directories.',
        annotations: { idempotentHint: true, openWorldHint: false },
      },
      z.strictObject({
        path: z
          .string()
          .refine((path) => !path.endsWith('/'), 'must name a file, and not end in "/"')
          .pipe(sandboxPathSchema)
          .describe(IN_WORKSPACE),
        content: z.string(),
        encoding: z.enum(['utf8', 'utf-8', 'base64']).optional().describe('Of content; utf8 by default'),
        executable: z.boolean().optional(),
      }),
      { path: 'a', content: '' },
      ({ path, content, encoding, executable }) => ({
        job: {
          operation: { kind: 'write' },
          files: { [path]: { executable, ...(encoding === 'base64' ? { base64: content } : { text: content }) } },
        },
        describe: () => ({ text: `wrote ${Buffer.from(content, encoding).length} bytes to ${quote(path)}` }),
      }),
    ),
    tool(
      {
        name: 'edit_file',
        title: 'Edit a file',
        description: 'Replaces an exact string in a text file.',
        annotations: { openWorldHint: false },
      },
      editSchema,
      { path: 'a', old_string: 'a', new_string: '' },
      (edit) => ({
        job: { operation: { kind: 'read', path: edit.path } },
        describe: () => ({}),
        next: (read) => writeEdited(edit, read),
      }),
    ),
    tool(
      {
        name: 'list_files',
        title: 'List files',
        description: 'Lists a directory, /workspace by default.',
        annotations: READS,
      },
      z.strictObject({
        path: z
          .string()
          .transform((path) => path || '.')
          .pipe(sandboxPathSchema)
          .optional()
          .describe(IN_WORKSPACE),
        recursive: z.boolean().optional(),
      }),
      {},
      ({ path = '.', recursive }) => ({
        job: { operation: { kind: 'list', path, recursive } },
        describe: ({ entries = [] }, share) => ({ text: listingText(entries, share) }),
      }),
    ),
  ];
}

function writeEdited({ path, old_string, new_string, replace_all }: z.output<typeof editSchema>, read: Result): Call {
  const refusal = (why: string): ExecfleetError =>
    new ExecfleetError('invalid_args', `${quote(path)} is unchanged: ${why}`);
  const { bytes, masked } = fileIn(read);
  if (masked) throw refusal('it holds a secret, which is masked here and would be lost; use a command such as sed');
  if (!isUtf8(bytes)) throw refusal('it is not UTF-8 text');
  const text = bytes.toString();
  // A model sees no difference between the two kinds of line break, and writes the plain one.
  const inKind = (each: string): string =>
    /(?<!\r)\n/.test(text) || !text.includes('\r\n') ? each : each.replace(/\r?\n/g, '\r\n');
  const parts = text.split(inKind(old_string));
  const count = parts.length - 1;
  if (count === 0) throw refusal('old_string is not in it; read the file, and copy the text exactly');
  if (count > 1 && !replace_all)
    throw refusal(`old_string is in it ${count} times; give more of the text around it, or set replace_all`);
  if (count * new_string.length > TRANSFER_BOUNDS.bytes) throw refusal('it would become too large');
  return {
    job: { operation: { kind: 'write' }, files: { [path]: { text: parts.join(inKind(new_string)) } } },
    describe: () => ({ text: `replaced ${count === 1 ? 'one occurrence' : `${count} occurrences`} in ${quote(path)}` }),
  };
}

function fileIn({ files }: Result): { bytes: Buffer; masked: boolean } {
  const [file] = Object.values(files);
  return { bytes: Buffer.from(file?.base64 ?? '', 'base64'), masked: Boolean(file?.masked) };
}
