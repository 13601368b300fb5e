import { z } from 'zod';

/** Compiling a result's schema takes as long as about this many parses save. */
const PARSES_BEFORE_COMPILING = 200;

const known = new WeakMap<z.ZodType, { parses: number; schema: z.ZodType }>();

/** The schema, or once it has been asked for often, a compiled copy that gives the same answers sooner. */
export function compiledIfHot<Schema extends z.ZodType>(schema: Schema): Schema {
  const entry = known.get(schema) ?? { parses: 0, schema };
  known.set(schema, entry);
  if (++entry.parses === PARSES_BEFORE_COMPILING && !z.config().jitless) entry.schema = z.compile(schema);
  return entry.schema as Schema;
}
