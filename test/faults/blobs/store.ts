// The blob store of a fault run, and the way to stop it: a real S3 server if there is one, and else a directory.
import { readdirSync, renameSync } from 'node:fs';
import { createDirectoryStore } from '../../../packages/blobs/src/backends/directory.ts';
import { temporaryDirectory } from '../../support/host/temporary.ts';
import { SEAWEEDFS, seaweed } from '../../support/servers/seaweed.ts';

export async function startStore(disk?: string) {
  const { location, env, keys, kill, start } = SEAWEEDFS && !disk ? await seaweed() : directoryStore(disk);
  let back = Promise.resolve();
  return {
    settings: { ...env, EXECFLEET_BLOB_STORE: location },
    keys,
    isBack: () => back,
    /** Resolves once `meanwhile` has. The S3 server takes long to start again, and the other faults go on without it. */
    async stopFor(meanwhile: () => Promise<unknown>) {
      const away = back.then(kill).then(meanwhile);
      back = away.then(start);
      await away;
    },
  };
}

export type Store = Awaited<ReturnType<typeof startStore>>;

function directoryStore(disk = temporaryDirectory()) {
  const location = `${disk}/blobs`;
  createDirectoryStore(location);
  return {
    location,
    env: {},
    keys: async () => readdirSync(location).filter((name) => name !== 'store-id' && !name.startsWith('archive')),
    kill: async () => renameSync(location, `${location}-away`),
    start: async () => renameSync(`${location}-away`, location),
  };
}
