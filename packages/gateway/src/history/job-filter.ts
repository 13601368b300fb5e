// Which rows a list's query asks for.
import type { JobListQuery } from '../routes/queries.ts';
import { fieldPattern, termPattern } from './fields.ts';
import type { JobRow } from './job-table.ts';

/** A shorter word would match the start of too many ids by chance. */
const SHORTEST_ID = 6;

export interface JobFilter {
  /** By what the job's first and last events say, which every row has. */
  isCandidate(row: JobRow): boolean;
  /** True if `matches` needs something that is still to be read from the job's record. */
  needsRecord(row: JobRow): boolean;
  matches(row: JobRow): boolean;
}

/** `scope` is the one subject that the caller may see, whatever it asks for. */
export function filterOf(query: JobListQuery, scope: string | undefined): JobFilter {
  const { subject, state, outcome, ok, workspace, session, image, pool, hasTag = [], hasMetadata = [] } = query;
  const id = query.id?.toLowerCase() ?? '';
  const [from, to] = [query.since ? Date.parse(query.since) : 0, query.until ? Date.parse(query.until) : Infinity];
  const endedFrom = query.endedSince ? Date.parse(query.endedSince) : 0;
  const [tags, fields] = [hasTag.map(fieldPattern), hasMetadata.map(fieldPattern)];
  const terms = termsOf(query.search ?? '').map(hasTerm);
  const usesMetadata = fields.length + terms.length > 0;
  const usesRequest = (workspace ?? session ?? image) !== undefined;
  return {
    isCandidate: (row) =>
      (scope ?? row.subject) === row.subject &&
      (subject ?? row.subject) === row.subject &&
      (id === '' || row.id.startsWith(id)) &&
      (state ?? row.state) === row.state &&
      (pool === undefined || row.state === 'waiting') &&
      (outcome ?? row.outcome) === row.outcome &&
      (ok ?? row.ok) === row.ok &&
      (row.submittedAt ?? 0) >= from &&
      (row.submittedAt ?? 0) < to &&
      (row.finishedAt ?? 0) >= endedFrom,
    needsRecord: (row) => row.metadata === undefined && (usesMetadata || (usesRequest && row.command === null)),
    matches: (row) =>
      (workspace ?? row.workspace) === row.workspace &&
      (image ?? row.image) === row.image &&
      // A session is a job too, and belongs in its own list.
      (session === undefined || (row.session ?? row.id).startsWith(session)) &&
      tags.every((tag) => tag.test(row.tags)) &&
      fields.every((field) => field.test(row.metadata ?? '')) &&
      terms.every((has) => has(row)),
  };
}

/** Words, and phrases in double quotes. Bare punctuation is dropped beside words, so that a piece of JSON is found. */
function termsOf(search: string): string[] {
  const found = search.matchAll(/["“]([^"“”]*)["”]|[^\s"“”]+/g);
  const terms = [...found].map(([word, phrase]) => phrase ?? word);
  const words = terms.filter((term) => /[\p{L}\p{N}]/u.test(term));
  return words.length > 0 ? words : terms.filter(Boolean);
}

function hasTerm(term: string): (row: JobRow) => boolean {
  const pattern = termPattern(term);
  const start = term.length >= SHORTEST_ID && /^[\da-f-]+$/i.test(term) && term.toLowerCase();
  return ({ id, command, tags, metadata = '' }) =>
    pattern.test(metadata) ||
    pattern.test(command ?? '') ||
    pattern.test(tags) ||
    (start !== false && id.startsWith(start));
}
