// A workspace that gains one file after another. Each of its jobs prints the digests of all the files that it finds.
import { randomBytes } from 'node:crypto';
import type { Client } from 'execfleet';
import { eventually } from '../../support/host/host-traces.ts';
import { sha256, type Tenant } from './tenant.ts';

const [MAIN, FORK] = ['main', 'fork'];

/** The names and digests of files, in the order of the names. */
export type Listing = [name: string, sha256: string][];

export const printed = (listing: Listing) => listing.map(([name, digest]) => `${digest}  ${name}\n`).join('');

export function growWorkspace(tenant: Tenant) {
  /** What each snapshot that is kept must hold. */
  const snapshots = new Map<string, Listing>();
  let files: Listing = [];
  let node = '';

  const operate = (workspace: string, operation: object) =>
    tenant.runToTheEnd({ workspace, operation }, { promise: 'workspaces', stdout: '' });

  async function write(workspace: string, before: Listing, promise: string, prefix = 'file') {
    const [name, stdin] = [`${prefix}${String(before.length).padStart(4, '0')}`, randomBytes(2000)];
    const after: Listing = [...before, [name, sha256(stdin)]];
    const job = { workspace, stdin, shell: `cat > ${name} && sha256sum *` };
    return { after, result: await tenant.runToTheEnd(job, { promise, stdout: printed(after) }) };
  }

  async function addFile() {
    const { after, result } = await write(MAIN, files, 'no lost write');
    if (result.ok) [files, node] = [after, result.provenance.workspace?.node];
  }

  return {
    snapshots,
    async writeAndFork(keepsSnapshot: boolean) {
      await addFile();
      const [held, { stored }] = [files, await operate(MAIN, { kind: 'snapshot' })];
      // Neither the snapshot nor its fork may have this file, and the workspace must never get the fork's.
      await addFile();
      if (!stored) return;
      // The first time, the fork is new. After that it is rolled over what it had.
      await operate(FORK, { kind: 'restore', snapshot: stored.tree });
      if (keepsSnapshot) snapshots.set(stored.tree, held);
      else await tenant.delete(stored.tree);
      await write(FORK, held, 'forks', 'fork');
    },
    /** A drain fails while the store or the node's worker is away, so it is asked for again. */
    drain: (operator: Client, timeoutMs: number) =>
      eventually(async () => {
        const { failed } = await operator.drain(node);
        if (failed.length > 0) throw new Error(`the drain failed: ${failed[0].reason}`);
      }, timeoutMs),
    async checkAndDelete() {
      await addFile();
      await Promise.all([MAIN, FORK].map((workspace) => operate(workspace, { kind: 'delete' })));
    },
  };
}
