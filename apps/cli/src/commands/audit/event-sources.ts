// Where `audit verify` reads events from.
import { statSync } from 'node:fs';
import { type Archive, findSubtrees, type LogSource, subtreesBefore } from '@execfleet/audit';
import type { Settings } from '@execfleet/sdk/settings';
import { readAuditFile } from '../../input/audit-file.ts';
import { type AuditSource, archiveSource } from './audit-source.ts';

export interface Events extends LogSource {
  archive(): Promise<Archive>;
}

export function fileSource(file: string, settings: Settings): Events {
  const source = { lines: () => readAuditFile(file), archive: async () => archiveSource(settings).archive() };
  const canBeReadAgain = file !== '-' && statSync(file, { throwIfNoEntry: false })?.isFile();
  if (!canBeReadAgain) return source;
  return {
    ...source,
    subtreesBefore: (seq) => findSubtrees(source.lines(), seq),
    leaves: async (from) => (await source.archive()).leaves(from),
  };
}

export function logSourceOf(source: AuditSource): Events {
  async function* fromSegments(): AsyncGenerator<string[]> {
    const segments = source.segments?.() ?? [];
    for (const segment of segments) yield* readAuditFile(segment, segment === segments.at(-1));
  }
  // Reads the segment files directly where possible, since an outside auditor would get those files and not the index.
  return {
    lines: source.segments ? fromSegments : () => linesOf(source),
    archive: source.archive,
    subtreesBefore: (seq) =>
      source
        .archive()
        .then((archive) => subtreesBefore(archive, seq))
        .catch(() => undefined),
    leaves: async (from) => (await source.archive()).leaves(from),
  };
}

export async function* linesOf(source: AuditSource, from?: number): AsyncGenerator<string[]> {
  for await (const { entries } of source.read({ from, showHoles: true }))
    yield entries.map(({ json }) => json || 'empty');
}
