import { type Archive, fromBase64 } from '@execfleet/audit';
import { pageSchema, receiptSchema } from '@execfleet/protocol';
import { z } from 'zod';
import { type GatewayClient, pathSegment } from './gateway-client.ts';

const hashesSchema = z.object({ hashes: z.array(z.string()) });

/** With `whole`, a token that would be shown only its own subject's events is refused instead. */
export function httpArchive(gateway: GatewayClient, token: () => string, whole: boolean): Archive {
  const get = async <Schema extends z.ZodType>(path: string, schema: Schema): Promise<z.output<Schema>> =>
    gateway.json(`/v1/archive/${path}`, schema, { token: token() });
  const hashes = async (path: string): Promise<Buffer[]> => (await get(path, hashesSchema)).hashes.map(fromBase64);
  return {
    checkpoint: async () => (await get('checkpoint', z.object({ checkpoint: z.string() }))).checkpoint,
    cosigned: async () => (await get('cosigned', z.object({ checkpoints: z.array(z.string()) }))).checkpoints,
    page: (from) => get(`events?from=${from}&whole=${whole}`, pageSchema),
    seqAt: async (time) => (await get(`seq?time=${time}`, z.object({ seq: z.number() }))).seq,
    leaves: (from) => hashes(`leaves?from=${from}`),
    inclusion: (seq, size) => hashes(`inclusion?seq=${seq}&size=${size}`),
    consistency: (earlier, later) => hashes(`consistency?earlier=${earlier}&later=${later}`),
    receipt: (jobId) => get(`receipts/${pathSegment(jobId)}`, receiptSchema),
  };
}
