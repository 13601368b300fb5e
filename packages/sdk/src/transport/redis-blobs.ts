import type { Bytes, SubjectBlobs } from '@execfleet/blobs';
import { requireCapability } from '@execfleet/policy/tokens';
import { type Capability, type Claims, noBlobStore } from '@execfleet/protocol';
import { type Store, tokenRevoked } from '@execfleet/store';
import type { BlobAccess } from './transport.ts';

/** The checks spare a client mistakes. They are no boundary, since it holds the credentials of Redis and the store. */
export async function redisBlobs(store: Store, claims: Claims, signal?: AbortSignal): Promise<BlobAccess> {
  if (await store.isRevoked(claims.jti)) throw tokenRevoked();

  function blobsFor(capability: Capability, forWhat: string): SubjectBlobs {
    signal?.throwIfAborted();
    requireCapability(claims, capability, forWhat);
    if (!store.backend) throw noBlobStore('this client');
    return store.blobs(claims.sub);
  }
  const forReading = (): SubjectBlobs => blobsFor('FilesystemRead', 'reading blobs');
  const forWriting = (): SubjectBlobs => blobsFor('FilesystemWrite', 'storing blobs');

  async function* untilAborted(pieces: Bytes): AsyncGenerator<Buffer, void> {
    for await (const piece of pieces) {
      signal?.throwIfAborted();
      yield piece;
    }
  }

  return {
    missing: async (refs, purpose) => forWriting().missing(refs, purpose),
    write: async (ref, bytes, source, purpose) => forWriting().write(ref, bytes, untilAborted(source), purpose),
    commitTree: async (ref) => forWriting().commitTree(ref),
    release: async (upload) => store.blobs(claims.sub).release(upload),
    isTree: async (ref) => forReading().isTree(ref),
    read: (ref, onSize) => untilAborted(forReading().read(ref, onSize)),
    usage: () => store.blobUsage(claims.sub),
    async delete(ref) {
      requireCapability(claims, 'FilesystemDelete', 'deleting blobs');
      return store.deleteBlob(claims, ref);
    },
    async snapshots() {
      requireCapability(claims, 'FilesystemRead', 'listing snapshots');
      return store.snapshots(claims.sub);
    },
  };
}
