// The filters and pages of E2B's two lists.
import { z } from 'zod';
import type { SandboxView } from './sandbox.ts';

export const pageSchema = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(100),
  nextToken: z.string().optional(),
});

/** The SDKs encode each key and value, and then the list of pairs as a query. */
const metadataSchema = z.string().transform((query, context) => {
  try {
    return [...new URLSearchParams(query)].map((pair) => pair.map(decodeURIComponent));
  } catch {
    context.addIssue('has a bad % escape');
    return z.NEVER;
  }
});

export const sandboxQuerySchema = pageSchema.extend({
  metadata: metadataSchema.default([]),
  state: z
    .union([z.string(), z.array(z.string())])
    .transform((states) => [states].flat().join().split(','))
    .pipe(z.array(z.enum(['running', 'paused'])))
    .optional(),
  template: z.string().optional(),
  startedAfter: z.coerce.date().optional(),
  order: z.enum(['asc', 'desc']).default('desc'),
});

export function isSelected(view: SandboxView, query: z.output<typeof sandboxQuerySchema>): boolean {
  const { metadata, state, template = view.templateID, startedAfter } = query;
  return (
    metadata.every(([key = '', value]) => view.metadata[key] === value) &&
    (state?.includes(view.state) ?? true) &&
    template === view.templateID &&
    (!startedAfter || new Date(view.startedAt) >= startedAfter)
  );
}

/** The next token is the last item's key, so a page does not shift when earlier items go. */
export function pageOf<Item>(
  items: Item[],
  keyOf: (item: Item) => string,
  { limit, nextToken, order = 'desc' }: z.output<typeof pageSchema> & { order?: 'asc' | 'desc' },
): { page: Item[]; next: string | undefined } {
  const isBefore = (one: string, other: string): boolean => (order === 'asc' ? one < other : one > other);
  const rest = items
    .filter((item) => !nextToken || isBefore(nextToken, keyOf(item)))
    .sort((one, other) => (isBefore(keyOf(one), keyOf(other)) ? -1 : 1));
  const last = rest.length > limit ? rest[limit - 1] : undefined;
  return { page: rest.slice(0, limit), next: last && keyOf(last) };
}
