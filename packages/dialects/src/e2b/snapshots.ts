// E2B's snapshots are a workspace's, with tags. A snapshot's id or name can be given as a template.
import { randomUUID } from 'node:crypto';
import { type JobInput, type Snapshot, tagsSchema } from '@execfleet/protocol';
import { z } from 'zod';
import { pageSchema } from './listing.ts';
import { workspaceOf } from './sandbox.ts';

const ID_PREFIX = 'snapshot-';
/** As in E2B's SDK. */
const MAX_FORKS = 20;
const LONG = { limits: { timeoutMs: 'max' } } as const;

export const newSnapshotSchema = z.object({ name: tagsSchema.valueType.optional() });

export const snapshotQuerySchema = pageSchema.extend({ sandboxID: z.string().optional(), name: z.string().optional() });

export const forkCountSchema = z.int().min(1).max(MAX_FORKS).default(1);

export interface SandboxSnapshot {
  snapshotID: string;
  ref: string;
  takenAt: string;
  sandbox: string;
  name: string | undefined;
  image: string | undefined;
}

/** One with no `listing` is not in E2B's list. Without the nonce, two could be the same, and be deleted together. */
export function snapshotJob(sandbox: string, listing?: Pick<SandboxSnapshot, 'name' | 'image'>): JobInput {
  const { name, image } = listing ?? {};
  const listed = { 'e2b-sandbox': sandbox, ...(name && { 'e2b-name': name }), ...(image && { 'e2b-image': image }) };
  const tags = { 'e2b-nonce': randomUUID(), ...(listing && listed) };
  return { workspace: workspaceOf(sandbox), operation: { kind: 'snapshot' }, ...LONG, tags };
}

export function restoreJob(sandbox: string, snapshot: string): JobInput {
  return { workspace: workspaceOf(sandbox), operation: { kind: 'restore', snapshot }, ...LONG };
}

export function snapshotIdOf(ref: string): string {
  return ref.replace('sha256:', ID_PREFIX);
}

export function sandboxSnapshotsIn(all: Snapshot[]): SandboxSnapshot[] {
  return all.flatMap(({ id: ref, takenAt, tags = {} }) => {
    const { 'e2b-sandbox': sandbox, 'e2b-name': name, 'e2b-image': image } = tags;
    return sandbox === undefined ? [] : [{ snapshotID: snapshotIdOf(ref), ref, takenAt, sandbox, name, image }];
  });
}

export function isSnapshotCalled({ snapshotID, name }: SandboxSnapshot, called: string): boolean {
  return called === snapshotID || called === name;
}

export function viewOfSnapshot({ snapshotID, name }: Pick<SandboxSnapshot, 'snapshotID' | 'name'>): object {
  return { snapshotID, names: name === undefined ? [] : [name] };
}
