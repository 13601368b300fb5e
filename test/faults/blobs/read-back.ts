// Reads everything that a tenant's results and snapshots name. What cannot be read is for the checker to report.
import { readdirSync, readFileSync } from 'node:fs';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { sha256, type Tenant } from './tenant.ts';
import { type Listing, printed } from './workspaces.ts';

export async function readBack({ client, jobs }: Tenant, snapshots: Map<string, Listing>, sinceMs: number) {
  const reads: { what: string; wanted: string; found: string }[] = [];
  async function read(what: string, wanted: string, find: () => Promise<string>) {
    reads.push({ what, wanted, found: await find().catch((error) => `the error "${error.message}"`) });
  }

  for (const { id, files, stdoutBlob, stderrBlob, provenance } of jobs.map(({ result }) => result)) {
    if (Date.parse(provenance.finishedAt) < sinceMs) continue;
    for (const ref of [files.out?.blob, stdoutBlob, stderrBlob].filter(Boolean))
      await read(`a blob of ${id}`, ref, async () => `sha256:${sha256(await client.blobs.get(ref))}`);
    if (!files.out?.base64) continue;
    await read(`the inline file of ${id}`, files.out.sha256, async () =>
      sha256(Buffer.from((await client.result(id)).files.out.base64, 'base64')),
    );
  }
  for (const [id, listing] of snapshots) {
    await read(`the snapshot ${id}`, printed(listing), async () => {
      const directory = temporaryDirectory();
      await client.blobs.getTree(id, directory);
      const names = readdirSync(directory).sort();
      return printed(names.map((name) => [name, sha256(readFileSync(`${directory}/${name}`))]));
    });
  }
  return reads;
}
