import { type WorkspaceStatus, workspaceStatusSchema } from '@execfleet/protocol';
import { z } from 'zod';
import type { Connection } from '../redis/connection.ts';
import { scanHash } from '../redis/hashes.ts';

const AT_ONCE = 200;

/** A workspace's name that is deleted and used again gets a new generation. */
export interface WorkspaceIdentity {
  subject: string;
  name: string;
  generation: string;
}

const verdictSchema = z.enum(['keep', 'drop', 'superseded', 'replaced']);

const entrySchema = z.object({
  node: z.string().nullable().default(null),
  snapshot: z.string().optional(),
  usedAt: z.number().transform((ms) => new Date(ms).toISOString()),
  lost: workspaceStatusSchema.shape.lost.default(null),
});

export async function listWorkspaces(connection: Connection, subject: string): Promise<WorkspaceStatus[]> {
  const found = new Map<string, WorkspaceStatus>();
  for await (const entries of scanHash(connection, `workspaces:${subject}`))
    for (const [name, json] of entries) found.set(name, { name, ...entrySchema.parse(JSON.parse(json)) });
  return [...found.values()].sort((one, other) => (one.name < other.name ? -1 : 1));
}

/** Resolves to what the node is to do with each workspace that is on its disk. */
export async function reconcileWorkspaces(
  { script, call, prefix }: Connection,
  node: string,
  onDisk: (WorkspaceIdentity & { isMissing?: boolean; isUnconfirmed?: boolean })[],
): Promise<z.infer<typeof verdictSchema>[]> {
  const verdicts: z.infer<typeof verdictSchema>[] = [];
  for (let at = 0; at < onDisk.length; at += AT_ONCE) {
    const fields = onDisk
      .slice(at, at + AT_ONCE)
      .flatMap(({ subject, name, generation, isMissing, isUnconfirmed }) => [
        subject,
        name,
        generation,
        isUnconfirmed ? 2 : Number(!isMissing),
      ]);
    verdicts.push(...z.array(verdictSchema).parse(await script('reconcileWorkspaces', node, ...fields)));
  }
  // Redis forgets what became of a workspace only once the node has stopped asking about it.
  const present = new Set(onDisk.map(({ generation }) => generation));
  for (const key of [`${prefix}node:deleted:${node}`, `${prefix}node:replaced:${node}`]) {
    const gone = (await call((client) => client.smembers(key))).filter((generation) => !present.has(generation));
    if (gone.length > 0) await call((client) => client.srem(key, gone));
  }
  return verdicts;
}
