import type { Evidence } from '../run.ts';
import { isFaultOfTheFleet, sha256 } from './tenant.ts';

/** The promises about blobs and workspaces. */
export function* ofTheStore(evidence: Evidence) {
  yield* ofJobs(evidence);
  yield* ofTheTrail(evidence);
  for (const { what, wanted, found } of evidence.reads)
    if (found !== wanted) yield `kept: ${what} should be ${wanted}, and is ${found}`;
}

function* ofJobs({ blobJobs }: Evidence) {
  for (const { promise, stdout, out, result } of blobJobs) {
    const { id, ok, outcome, exitCode, error, files, stdoutBlob } = result;
    if (exitCode || !(ok || isFaultOfTheFleet(result)))
      yield `store faults: ${id} is ${outcome} with ${exitCode}, ${JSON.stringify(error ?? result.stderr)}`;
    if ((ok || exitCode !== null) && result.stdout !== stdout)
      yield `${promise}: ${id} printed "${result.stdout}" in place of "${stdout}"`;

    // A result with an error may lack a file, and may never have a wrong one.
    const collected = files.out?.base64 ? `sha256:${sha256(Buffer.from(files.out.base64, 'base64'))}` : files.out?.blob;
    if (out && (ok || files.out) && collected !== `sha256:${out}`) yield `right bytes: ${id} collected ${collected}`;
    // A command that was killed may have printed nothing yet, and its blob is then empty too.
    if ((stdoutBlob || (ok && files.out?.blob)) && stdoutBlob !== `sha256:${sha256(result.stdout)}`)
      yield `right bytes: ${id} is ${outcome}, printed "${result.stdout}", and kept ${stdoutBlob} as its output`;
  }
}

function* ofTheTrail({ blobJobs, deletedBlobs, events }: Evidence) {
  const recorded = new Set(events.map(({ kind, jobId, payload }) => `${kind} ${jobId} ${payload.snapshot}`));
  for (const { id, stored, provenance } of blobJobs.map(({ result }) => result)) {
    const restored = provenance.workspace?.restoredFrom;
    if (stored && !recorded.has(`snapshot.taken ${id} ${stored.tree}`)) yield `audited: the snapshot of ${id} is not`;
    if (restored && !recorded.has(`workspace.restored ${id} ${restored}`)) yield `audited: the restore of ${id} is not`;
  }
  const deletions = new Set(events.flatMap(({ kind, payload }) => (kind.endsWith('.deleted') ? [payload.blob] : [])));
  for (const ref of deletedBlobs) if (!deletions.has(ref)) yield `audited: the deletion of ${ref} is not`;
}
