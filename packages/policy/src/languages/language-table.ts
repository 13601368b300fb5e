import { nameSchema } from '@execfleet/protocol';
import { z } from 'zod';

export const languagesSchema = z.record(nameSchema, z.strictObject({}));

export type Languages = ReadonlyMap<string, object>;

export function languagesFrom(written: z.output<typeof languagesSchema> = {}): Languages {
  return new Map(Object.entries(written));
}
