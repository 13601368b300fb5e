import {
  type WorkspaceList,
  type WorkspaceOverview,
  type WorkspaceStatus,
  workspaceStatusSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import { listSnapshots } from '../blobs/snapshots.ts';
import type { Connection } from '../redis/connection.ts';
import { scanHash } from '../redis/scan-hash.ts';
import { pageBySubject, type SubjectSelection } from './subjects.ts';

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
  bytes: z.number().nullable().default(null),
});

export async function listWorkspaces(connection: Connection, subject: string): Promise<WorkspaceStatus[]> {
  return (await readEntries(connection, subject)).map(({ bytes: _, ...status }) => status);
}

export async function describeWorkspaces(connection: Connection, selection: SubjectSelection): Promise<WorkspaceList> {
  const { items, next } = await pageBySubject(connection, selection, (subject) => overviewsOf(connection, subject));
  return { workspaces: items, next };
}

async function overviewsOf(connection: Connection, subject: string): Promise<WorkspaceOverview[]> {
  const entries = await readEntries(connection, subject);
  if (entries.length === 0) return [];
  const snapshots = new Map<string, number>();
  for (const { workspace } of await listSnapshots(connection, subject))
    snapshots.set(workspace, (snapshots.get(workspace) ?? 0) + 1);
  const jobs = await connection.call((client) =>
    Promise.all(entries.map(({ name }) => client.zcard(`${connection.prefix}line:${name}:${subject}`))),
  );
  return entries.map((entry, at) => ({
    ...entry,
    subject,
    snapshots: snapshots.get(entry.name) ?? 0,
    jobs: jobs[at] ?? 0,
  }));
}

async function readEntries(
  connection: Connection,
  subject: string,
): Promise<(WorkspaceStatus & { bytes: number | null })[]> {
  const found = new Map<string, string>();
  for await (const entries of scanHash(connection, `workspaces:${subject}`))
    for (const [name, json] of entries) found.set(name, json);
  return [...found]
    .map(([name, json]) => ({ name, ...entrySchema.parse(JSON.parse(json)) }))
    .sort((one, other) => (one.name < other.name ? -1 : 1));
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
