import { verified, withRetries } from '@execfleet/blobs';
import {
  blobDeletionSchema,
  blobUsageSchema,
  ExecfleetError,
  isExecfleetError,
  missingSchema,
  snapshotsSchema,
} from '@execfleet/protocol';
import { z } from 'zod';
import { type GatewayClient, TruncatedResponseError } from './gateway-client.ts';
import type { BlobAccess } from './transport.ts';

/** The gateway reads and checks every listing of a tree, of which there may be thousands. */
const COMMIT_MS = 600_000;

const NO_STORE = { available: false, bytes: 0, quotaBytes: 0 };

export function httpBlobs(gateway: GatewayClient, token: string, signal?: AbortSignal): BlobAccess {
  const call = { token, signal };
  // Each of these can safely be asked twice, and a transfer should not fail on a connection that had gone stale.
  const ask: GatewayClient['json'] = (...request) => withRetries(() => gateway.json(...request));
  const orIfNotFound =
    <Value>(value: Value) =>
    (error: unknown) =>
      isExecfleetError(error, 'not_found') ? value : Promise.reject(error);

  async function* readOnce(ref: string, onSize?: (bytes: number) => void): AsyncGenerator<Buffer, void> {
    const changed = (): Error => new ExecfleetError('not_verified', `the bytes of ${ref} were changed on the way`);
    yield* gateway.bytes(`/v1/blobs/${ref}`, call, (bytes, pieces) => {
      onSize?.(bytes);
      return verified(pieces, { ref, bytes }, changed);
    });
  }

  return {
    missing: async (blobs, purpose) =>
      (await ask('/v1/blobs/missing', missingSchema, { ...call, body: { blobs, purpose } })).missing,
    async write(ref, bytes, source, purpose) {
      await gateway.json(`/v1/blobs/${ref}?purpose=${purpose}`, z.object({}), { ...call, upload: { bytes, source } });
    },
    async commitTree(ref) {
      await ask(`/v1/trees/${ref}`, z.object({}), { ...call, body: {}, heldMs: COMMIT_MS });
    },
    // With no signal, since an upload that was aborted is released too.
    async release(upload) {
      await gateway.json(`/v1/uploads/${upload}`, z.object({}), { token, method: 'DELETE' });
    },
    isTree: (ref) => ask(`/v1/trees/${ref}`, z.object({}), call).then(() => true, orIfNotFound(false)),
    async *read(ref, onSize) {
      try {
        yield* readOnce(ref, onSize);
      } catch (error) {
        // A gateway can only break off a blob that it finds damaged. Asked again, it says so before it sends any.
        if (error instanceof TruncatedResponseError) for await (const _ of readOnce(ref)) break;
        throw error;
      }
    },
    // An earlier gateway has no such route.
    usage: () => ask('/v1/blobs', blobUsageSchema, call).catch(orIfNotFound(NO_STORE)),
    delete: (ref) => gateway.json(`/v1/blobs/${ref}`, blobDeletionSchema, { ...call, method: 'DELETE' }),
    snapshots: async () => (await gateway.json('/v1/snapshots', snapshotsSchema, call)).snapshots,
  };
}
