// A node's workspaces: GENERATION/about.json, GENERATION/files, which jobs see as /workspace, and
// GENERATION/changes for what lasts outside that.
import { randomUUID } from 'node:crypto';
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { isNewerFormat, messageOf, newerFormat } from '@execfleet/protocol';
import { replaceFile } from '@execfleet/runtime';
import { type DiskUsage, removeTree, type Sandbox } from '@execfleet/sandbox';
import type { Attempt, WorkspaceIdentity } from '@execfleet/store';
import type { Logger } from 'pino';
import { z } from 'zod';
import type { WorkspaceNode } from './data-directory.ts';
import { WorkspaceLocks } from './workspace-locks.ts';

const DISCARDED = '.discarded';

const aboutSchema = z.object({
  v: z.literal(1),
  namespace: z.string(),
  subject: z.string(),
  name: z.string(),
  /** The secrets that its jobs have been given, and so may have left in its files. */
  secrets: z.array(z.string()),
  /** It is a snapshot's copy, which Redis is not known to have accepted. No job has used it. */
  isUnconfirmed: z.boolean().optional(),
  /** It was lost, and has been restored elsewhere. Its files are kept only for the operator. */
  isReplaced: z.boolean().optional(),
});

export interface Workspace extends WorkspaceIdentity {
  directory: string;
  changes: string;
  secrets: string[];
  diskUsage?: DiskUsage;
  /** When a job last had the chance to change it, unless a snapshot has been taken since. */
  changedAt?: number;
  isUnconfirmed?: boolean;
  isReplaced?: boolean;
  /** A job is about to tell Redis of it. */
  isPending?: boolean;
  /** Redis knows another workspace by its name. */
  isSuperseded?: boolean;
  /** Its directory had gone when it was last looked for. */
  isMissing?: boolean;
}

/** A copy of a snapshot on this node's disk, which is not yet the workspace. */
export interface WorkspaceCopy {
  workspace: Workspace;
  snapshot: string;
  /** The attempt's id must be the copy's generation. */
  adopt(attempt: Attempt, reason: 'asked' | 'moved' | 'lost'): Promise<void>;
}

export class WorkspaceDisk {
  readonly node: string;
  /** What a job that cannot write sees in place of a workspace that has not been made. */
  readonly emptyDirectory: string;
  readonly locks = new WorkspaceLocks();
  /** It takes no new workspaces, until the worker is restarted. */
  isDraining = false;
  readonly #root: string;
  readonly #namespace: string;
  readonly #sandbox: Pick<Sandbox, 'isolation' | 'root'>;
  readonly #log: Logger;
  readonly #workspaces = new Map<string, Workspace>();

  constructor(node: WorkspaceNode, namespace: string, sandbox: Pick<Sandbox, 'isolation' | 'root'>, log: Logger) {
    this.node = node.id;
    this.emptyDirectory = join(node.directory, 'empty');
    this.#root = join(node.directory, 'workspaces');
    this.#namespace = namespace;
    this.#sandbox = sandbox;
    this.#log = log;
    for (const entry of readdirSync(this.#root)) {
      if (entry.endsWith(DISCARDED) || isHalfMade(join(this.#root, entry))) void this.#erase(join(this.#root, entry));
      else this.#load(entry);
    }
  }

  all(): Workspace[] {
    return [...this.#workspaces.values()];
  }

  /** Those whose files are here, and are the ones that jobs get. */
  inUse(): Workspace[] {
    return this.all().filter((each) => !(each.isMissing || each.isSuperseded || each.isReplaced || each.isUnconfirmed));
  }

  has(generation: string): boolean {
    return this.#workspaces.has(generation);
  }

  find({ subject, name, generation }: WorkspaceIdentity): Workspace | undefined {
    const workspace = this.#workspaces.get(generation);
    return workspace?.subject === subject && workspace.name === name ? workspace : undefined;
  }

  /** Atomic: a failure leaves nothing that could stand in the way of another try. With `fill`, it is a snapshot's copy. */
  async create(
    identity: WorkspaceIdentity & { secrets?: string[] },
    fill?: (draft: Pick<Workspace, 'directory' | 'changes'>) => Promise<void>,
  ): Promise<Workspace> {
    // The generation may come from Redis, and must not lead anywhere else.
    const home = join(this.#root, z.uuid().parse(identity.generation));
    const draft = join(this.#root, randomUUID() + DISCARDED);
    const state = fill ? { isUnconfirmed: true, isPending: true } : { diskUsage: { bytes: 0, estimateForMs: 0 } };
    const workspace = { secrets: [], ...identity, ...placesIn(home), ...state };
    try {
      mkdirSync(join(draft, 'files'), { recursive: true });
      const { uid } = this.#sandbox.isolation;
      chownSync(join(draft, 'files'), uid, process.geteuid?.() === 0 ? uid : (process.getegid?.() ?? -1));
      await fill?.(placesIn(draft));
      this.#save(workspace, draft);
      renameSync(draft, home);
    } catch (error) {
      await this.#erase(draft);
      throw error;
    }
    this.#workspaces.set(identity.generation, workspace);
    return workspace;
  }

  /** On the disk first, so that a failure changes nothing. */
  update(workspace: Workspace, change: Partial<Workspace>): void {
    this.#save({ ...workspace, ...change });
    Object.assign(workspace, change);
  }

  /** Looks on the disk, and notes the answer in `isMissing`. */
  isIntact(workspace: Workspace): boolean {
    workspace.isMissing = !existsSync(workspace.directory);
    return !workspace.isMissing;
  }

  /** For a job that is about to start with these secrets. */
  open(workspace: Workspace, secrets: string[]): void {
    // An earlier job may have removed the directory's permissions. If root gave it away, the sandbox takes it back.
    if (statSync(workspace.directory).uid === this.#sandbox.isolation.uid) chmodSync(workspace.directory, 0o755);
    if (secrets.every((name) => workspace.secrets.includes(name))) return;
    this.update(workspace, { secrets: [...new Set([...workspace.secrets, ...secrets])] });
  }

  /** The workspace is gone at once, even if this process dies before it has deleted the files. */
  async remove({ generation }: Workspace): Promise<void> {
    if (!this.#workspaces.has(generation)) return;
    const home = join(this.#root, generation);
    if (existsSync(home)) renameSync(home, home + DISCARDED);
    this.#workspaces.delete(generation);
    await this.#erase(home + DISCARDED);
  }

  #erase(directory: string): Promise<void> {
    return removeTree(directory, this.#sandbox.root).catch((error: unknown) =>
      this.#log.error({ directory, reason: messageOf(error) }, "could not remove a workspace's files"),
    );
  }

  #save(
    { generation, subject, name, secrets, isUnconfirmed, isReplaced }: Workspace,
    home = join(this.#root, generation),
  ): void {
    const about = {
      v: 1,
      namespace: this.#namespace,
      subject,
      name,
      secrets,
      isUnconfirmed,
      isReplaced,
    } satisfies z.infer<typeof aboutSchema>;
    replaceFile(join(home, 'about.json'), JSON.stringify(about));
  }

  #load(generation: string): void {
    const home = join(this.#root, generation);
    let about: unknown;
    try {
      about = JSON.parse(readFileSync(join(home, 'about.json'), 'utf8'));
      const { v: _, namespace, ...known } = aboutSchema.parse(about);
      const workspace = { ...known, generation, ...placesIn(home), changedAt: performance.now() };
      if (namespace !== this.#namespace) return;
      this.#workspaces.set(generation, workspace);
      this.isIntact(workspace);
    } catch {
      // A worker that ignored it would report the workspace as lost.
      if (isNewerFormat(about)) throw newerFormat(`the workspace in ${home}`);
      this.#log.warn({ directory: home }, 'this is not a workspace, and it is left alone');
    }
  }
}

function placesIn(home: string): Pick<Workspace, 'directory' | 'changes'> {
  return { directory: join(home, 'files'), changes: join(home, 'changes') };
}

/** An earlier version made a workspace in place, and could be cut short before any job had written to it. */
function isHalfMade(home: string): boolean {
  try {
    const isBare = (name: string): boolean =>
      name === 'about.json.new' || (name === 'files' && readdirSync(join(home, name)).length === 0);
    return z.uuid().safeParse(basename(home)).success && readdirSync(home).every(isBare);
  } catch {
    return false;
  }
}
