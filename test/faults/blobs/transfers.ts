// Jobs that copy their inputs to a collected file. The bytes are new each time, so no worker has them in its cache.
import { randomBytes } from 'node:crypto';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import type { Client, JobInput } from 'execfleet';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { persistently } from '../jobs.mjs';
import { sha256, type Tenant } from './tenant.ts';

/** Above the size at which inline bytes go through the store. */
const LARGE_BYTES = 300_000;
const TO_BLOBS = { collectTo: 'blobs', output: { blobs: true } } as const;

type Prepare = (client: Client) => Promise<ReturnType<typeof copying>>;

function copying(command: string, parts: Buffer[], job: JobInput, stored: string[] = []) {
  const out = sha256(Buffer.concat(parts));
  return {
    job: { shell: `${command} > out && sha256sum out`, collect: ['out'], ...job },
    wanted: { promise: 'right bytes', stdout: `${out}  out\n`, out },
    stored,
  };
}

export const TRANSFERS = {
  async blobs({ blobs }) {
    const parts = [randomBytes(100_000), randomBytes(5000)];
    const [a, stdin] = await Promise.all(parts.map((part) => blobs.put(part)));
    // One input is deleted, and the other is left to expire.
    return copying('cat a -', parts, { files: { a }, stdin, retries: 1, ...TO_BLOBS }, [a.blob]);
  },
  async tree({ blobs }) {
    const [directory, small, large] = [temporaryDirectory(), randomBytes(500), randomBytes(LARGE_BYTES)];
    mkdirSync(`${directory}/inner/empty`, { recursive: true });
    writeFileSync(`${directory}/small`, small, { mode: 0o755 });
    writeFileSync(`${directory}/inner/large`, large);
    symlinkSync('inner/large', `${directory}/link`);
    const t = await blobs.putTree(directory);
    const command = 'test -x t/small -a -d t/inner/empty -a -L t/link && cat t/small t/link';
    return copying(command, [small, large], { files: { t }, ...TO_BLOBS }, [t.tree]);
  },
  async inline() {
    const parts = [randomBytes(LARGE_BYTES), randomBytes(100)];
    return copying('cat a -', parts, { files: { a: parts[0] }, stdin: parts[1] });
  },
  async outputs() {
    const stdin = randomBytes(1000);
    return copying('cat', [stdin], { stdin, ...TO_BLOBS });
  },
} satisfies Record<string, Prepare>;

export async function transfer(tenant: Tenant, prepare: Prepare): Promise<void> {
  const { job, wanted, stored } = await persistently(() => prepare(tenant.client));
  const finish = await tenant.submit(job, wanted).catch((error) => {
    // The inputs have expired while Redis was away. Once a job has been accepted, that is no excuse.
    if (error.code !== 'not_found') throw error;
  });
  if (!finish) return transfer(tenant, prepare);
  // From here on, only the job keeps its inputs from the cleaner.
  for (const ref of stored) await tenant.delete(ref);
  await finish();
}
