import { existsSync } from 'node:fs';
import { basename, isAbsolute, relative, resolve, sep } from 'node:path';
import {
  blobRefSchema,
  ExecfleetError,
  formatBytes,
  parseOrThrow,
  quote,
  type SkipReason,
  workspacePathSchema,
} from '@execfleet/protocol';
import type { Job, Transfer } from '@execfleet/sdk';
import { gatherFiles } from '@execfleet/sdk/internal';
import { printMessage } from '../output/terminal.ts';

const LISTED_SKIPS = 20;

const WHY_SKIPPED: Record<SkipReason, string> = {
  missing: 'there is no such file',
  link: 'it is a link',
  special: 'it is a FIFO, a socket or a device',
  unreadable: 'it cannot be read',
  bad_name: 'its name is not UTF-8, is reserved, or holds a secret',
  too_large: 'it does not fit',
};

/** Reads the files named by --file. Each value is LOCAL or PATH=LOCAL. */
export async function filesFrom(given: string[] = []): Promise<Pick<Job, 'files' | 'directories'>> {
  if (given.length === 0) return {};
  const [files, directories] = [new Map<string, NonNullable<Job['files']>[string]>(), [] as string[]];
  for (const written of given) {
    const equals = existsSync(written) ? -1 : written.indexOf('=');
    const local = written.slice(equals + 1);
    const target = parseOrThrow(
      workspacePathSchema,
      equals < 0 ? defaultTargetOf(local) : written.slice(0, equals),
      '--file',
    );
    const gathered = await gatherFiles(local, target);
    for (const [path, content] of Object.entries(gathered.contents)) {
      if (files.has(path)) throw new ExecfleetError('invalid_args', `--file gives ${quote(path)} twice`);
      files.set(path, content);
    }
    directories.push(...gathered.directories);
    reportSkipped(gathered.skipped);
  }
  return { files: Object.fromEntries(files), directories: directories.length > 0 ? directories : undefined };
}

/** Adds what --blob and --tree name, each as PATH=REF, to the files of --file. */
export function withReferences(files: Job['files'], given: { blob?: string[]; tree?: string[] }): Job['files'] {
  const all = new Map(Object.entries(files ?? {}));
  for (const kind of ['blob', 'tree'] as const) {
    for (const written of given[kind] ?? []) {
      const equals = written.lastIndexOf('=');
      if (equals < 0) throw new ExecfleetError('invalid_args', `--${kind} must be PATH=REF, not ${quote(written)}`);
      const path = parseOrThrow(workspacePathSchema, written.slice(0, equals), `--${kind}`);
      const ref = referenceFrom(written.slice(equals + 1), `--${kind}`);
      if (all.has(path)) throw new ExecfleetError('invalid_args', `--${kind} gives ${quote(path)} a second time`);
      all.set(path, kind === 'blob' ? { blob: ref } : { tree: ref });
    }
  }
  return all.size > 0 ? Object.fromEntries(all) : files;
}

/** Takes `sha256:…`, or all that `blob put` printed. */
export function referenceFrom(written: string, what: string): string {
  const inner = /^\s*{\s*"(?:blob|tree)"\s*:\s*"(.*)"\s*}\s*$/.exec(written)?.[1];
  return parseOrThrow(blobRefSchema, inner ?? written.trim(), what);
}

export function reportTransfer(done: string, transfer: Transfer): void {
  const { files, bytes, skipped } = transfer;
  reportSkipped(skipped);
  reportMasked(transfer);
  printMessage(`${done} ${files} ${files === 1 ? 'file' : 'files'}, ${formatBytes(bytes)}`);
}

export function reportSkipped(skipped: Record<string, SkipReason> = {}): void {
  const entries = Object.entries(skipped);
  for (const [path, reason] of entries.slice(0, LISTED_SKIPS))
    printMessage(`left out ${quote(path)}: ${WHY_SKIPPED[reason]}`);
  if (entries.length > LISTED_SKIPS) printMessage(`left out ${entries.length - LISTED_SKIPS} more`);
}

export function reportMasked({ masked }: Transfer): void {
  for (const path of masked.slice(0, LISTED_SKIPS))
    printMessage(`${quote(path)} holds a secret, which is masked; it replaces no local file`);
  if (masked.length > LISTED_SKIPS) printMessage(`so do ${masked.length - LISTED_SKIPS} more`);
}

/** A file under the current directory keeps its relative path in the job. Any other file keeps only its name. */
function defaultTargetOf(local: string): string {
  const names = relative('.', local).split(sep);
  return names[0] === '..' || isAbsolute(names.join(sep)) ? basename(resolve(local)) : names.join('/') || '.';
}
