// The jobs of a conversation's earlier calls, which may still be running.
import { ExecfleetError, isExecfleetError, type OutputStream, quote, type Result } from '@execfleet/protocol';
import type { JobHandle } from '@execfleet/sdk';
import { type Fleet, findSession } from './enter-session.ts';

/** What is kept of a job's output comes at once, so a pause this long is its end. */
const QUIET_MS = 150;
const READ_MS = 1000;

/** `from` is the offset of the first byte. */
export type Printed = Record<OutputStream, { bytes: Buffer; from?: number }>;

/** The job's result, or undefined while it runs. Throws for a job of another workspace, even if the token may read it. */
export async function findJob(fleet: Fleet, id: string): Promise<Result | undefined> {
  const { client, claims, conversation } = fleet;
  const status = await client
    .inspect(id)
    .catch((error: unknown) =>
      isExecfleetError(error, 'not_found', 'invalid_args') ? undefined : Promise.reject(error),
    );
  const result = status?.state === 'finished' ? status.result : undefined;
  if (status && conversation.hasRun(id)) return result;

  // Another gateway, or an earlier server, may have made the call.
  if (result && status?.subject === claims?.sub && result.metadata.mcp === conversation.workspace) return result;
  const session = status && !result ? await findSession(fleet) : undefined;
  if (session && (await client.session(session.id).status()).jobs?.includes(id)) return undefined;
  throw new ExecfleetError('not_found', `no call of this connection has the id ${quote(id)}`);
}

/** Up to `room` bytes of each stream, from its offset on or from as far back as is still kept. */
export async function outputSoFar(
  job: JobHandle,
  offsets: Partial<Record<OutputStream, number>>,
  room: number,
): Promise<Printed> {
  const printed: Printed = { stdout: { bytes: Buffer.alloc(0) }, stderr: { bytes: Buffer.alloc(0) } };
  const quiet = new AbortController();
  const timer = setTimeout(() => quiet.abort(), QUIET_MS);
  const { signal } = quiet;
  const deadline = performance.now() + READ_MS;
  try {
    for await (const { stream, offset, data } of job.output({ signal })) {
      if (performance.now() > deadline) break;
      timer.refresh();
      const kept = printed[stream];
      const start = Math.max(offsets[stream] ?? 0, offset);
      if (start >= offset + data.length || kept.bytes.length >= room) continue;
      kept.from ??= start;
      // A page ends at a gap, so that its two sides never read as one text.
      if (start === kept.from + kept.bytes.length)
        kept.bytes = Buffer.concat([kept.bytes, data.subarray(start - offset)]);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    clearTimeout(timer);
  }
  return printed;
}
