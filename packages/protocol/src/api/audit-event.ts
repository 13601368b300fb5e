import { z } from 'zod';
import { digestOf } from '../encoding/canonical.ts';
import { KIB } from '../encoding/quantities.ts';
import { withoutSplitCharacter } from '../encoding/text.ts';

const AUDITED_ARGV_BYTES = 4 * KIB;

export const auditEventSchema = z.object({
  v: z.number(),
  /** From 1, without gaps. */
  seq: z.number(),
  /** ISO 8601, on Redis's clock. */
  time: z.string(),
  /** Such as `job.submitted`. Later versions may add kinds. */
  kind: z.string(),
  jobId: z.string().nullable(),
  payload: z.record(z.string(), z.unknown()),
});

export type AuditEvent = z.infer<typeof auditEventSchema>;

export interface AuditedArgv {
  argv: string[];
  truncated: boolean;
  /** The digest of the whole argv as canonical JSON, even if `argv` is truncated. */
  sha256: string;
}

export function auditedArgv(argv: string[], mostBytes = AUDITED_ARGV_BYTES): AuditedArgv {
  const kept: string[] = [];
  let room = Math.min(mostBytes, AUDITED_ARGV_BYTES);
  for (const argument of argv) {
    const bytes = Buffer.byteLength(argument);
    if (bytes > room) {
      if (room > 0) kept.push(withoutSplitCharacter(Buffer.from(argument).subarray(0, room)).toString());
      return { argv: kept, truncated: true, sha256: digestOf(argv) };
    }
    kept.push(argument);
    room -= Math.max(bytes, 1);
  }
  return { argv: kept, truncated: false, sha256: digestOf(argv) };
}
