// Redis keeps most things by subject, so a list for the whole fleet goes through the subjects in turn.
import type { Connection } from '../redis/connection.ts';
import { scanHash } from '../redis/scan-hash.ts';

/** The hashes whose fields name the subjects that have used something. */
const SUBJECT_HASHES = ['subject-usage', 'subject-inputs', 'blob:bytes', 'workspace-counts'];
const SUBJECTS_AT_ONCE = 50;
const ITEMS_PER_PAGE = 500;

export interface SubjectSelection {
  /** Without one, every subject. */
  subject?: string | undefined;
  /** The `next` of the page before. */
  after?: string | undefined;
}

/** One subject's items, or a page of all subjects' in the order of their names. A page never splits a subject. */
export async function pageBySubject<Item>(
  connection: Connection,
  { subject, after = '' }: SubjectSelection,
  itemsOf: (subject: string) => Promise<Item[]>,
): Promise<{ items: Item[]; next: string | null }> {
  const names = subject === undefined ? await subjectsAfter(connection, after) : [subject];
  let [items, done]: [Item[], number] = [[], 0];
  while (done < names.length && items.length < ITEMS_PER_PAGE) {
    for (const found of await Promise.all(names.slice(done, done + SUBJECTS_AT_ONCE).map(itemsOf))) {
      if (items.length >= ITEMS_PER_PAGE) break;
      items = items.concat(found);
      done++;
    }
  }
  return { items, next: done < names.length ? (names[done - 1] ?? null) : null };
}

async function subjectsAfter(connection: Connection, after: string): Promise<string[]> {
  const names = new Set<string>();
  for (const key of SUBJECT_HASHES)
    for await (const entries of scanHash(connection, key))
      for (const [name] of entries) if (name > after) names.add(name);
  return [...names].sort();
}
