// Decides whether to cosign a checkpoint, by the rules and with the statuses of c2sp.org/tlog-witness.
import {
  type Checkpoint,
  checkLogSignatures,
  EMPTY_ROOT,
  type Note,
  parseAddCheckpoint,
  parseNote,
  provesConsistency,
  readUnverifiedCheckpoint,
} from '@execfleet/audit';
import { isExecfleetError, quote } from '@execfleet/protocol';
import type { Logs } from './logs.ts';

export type Verdict =
  /** `signed` is the checkpoint with only the signatures that were verified. */
  | { status: 200; origin: string; body: string; signed: string; isNew: boolean }
  | { status: 400 | 403 | 404; reason: string }
  | { status: 409; size: number }
  | { status: 422; reason: string; origin: string; signed: string };

export function judge(request: Buffer, logs: Logs, latest: ReadonlyMap<string, string>): Verdict {
  try {
    const { oldSize, proof, note } = parseAddCheckpoint(request);
    const parsed = parseNote(note);
    const { checkpoint, body } = parsed;
    const { origin, size } = checkpoint;
    if (!logs.has(origin)) return { status: 404, reason: `this witness does not know the log ${quote(origin)}` };
    const signed = withVerifiedSignatures(parsed, logs);
    if (!signed) return { status: 403, reason: "the checkpoint is not signed with its log's key" };
    if (oldSize > size)
      return { status: 400, reason: `the old size, ${oldSize}, is more than the checkpoint's, ${size}` };

    const kept = latest.get(origin);
    const earlier = kept === undefined ? { origin, size: 0, root: EMPTY_ROOT } : readUnverifiedCheckpoint(kept);
    if (oldSize !== earlier.size) return { status: 409, size: earlier.size };
    const reason = whyNotAnExtension(earlier, checkpoint, proof);
    if (reason) return { status: 422, reason, origin, signed };
    return { status: 200, origin, body, signed, isNew: kept === undefined || size > earlier.size };
  } catch (error) {
    if (!isExecfleetError(error)) throw error;
    return { status: 400, reason: error.message };
  }
}

function withVerifiedSignatures(note: Note, logs: Logs): string | undefined {
  try {
    const lines = checkLogSignatures(note, logs.get(note.checkpoint.origin) ?? []).map(({ line }) => line);
    return `${note.body}\n${[...new Set(lines)].join('')}`;
  } catch {
    return undefined;
  }
}

function whyNotAnExtension(earlier: Checkpoint, later: Checkpoint, proof: Buffer[]): string | undefined {
  if (later.size === earlier.size && !later.root.equals(earlier.root))
    return `the log has forked: its first ${later.size} entries had another root`;
  if (earlier.size === 0) return proof.length === 0 ? undefined : 'a proof from the size 0 must be empty';
  if (provesConsistency(earlier, later, proof)) return undefined;
  return `the proof does not show that the log of ${later.size} entries extends that of ${earlier.size}`;
}
