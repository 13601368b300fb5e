import type { Evidence } from '../run.ts';

/** Evidence that breaks each rule about blobs and workspaces, with the promise that the checker must then name. */
export function storeForgeries({ blobJobs, reads, events }: Evidence): [string, Partial<Evidence>][] {
  const good = blobJobs.filter(({ result }) => result.ok);
  const toBlobs = good.find(({ result }) => result.stdoutBlob);
  const [write, fork] = ['no lost write', 'forks'].map((name) => good.findLast(({ promise }) => promise === name));
  const changed = (job: typeof toBlobs, change: object) => ({
    blobJobs: [{ ...job, result: { ...job.result, ...change } }],
  });
  const lessOneFile = (job: typeof toBlobs) => changed(job, { stdout: job.stdout.replace(/.*\n/, '') });
  const without = (missing: string) => ({ events: events.filter(({ kind }) => kind !== missing) });
  return [
    ['right bytes', changed(toBlobs, { stdout: 'other bytes' })],
    ['right bytes', changed(toBlobs, { files: {} })],
    ['right bytes', changed(toBlobs, { ok: false, files: { out: { base64: 'AAAA' } } })],
    ['right bytes', changed(toBlobs, { stdoutBlob: toBlobs.result.stderrBlob })],
    ['store faults', changed(toBlobs, { ok: false, exitCode: 1, error: { code: 'unavailable' } })],
    ['store faults', changed(toBlobs, { ok: false, outcome: 'failed', exitCode: null, error: { code: 'not_found' } })],
    ['no lost write', lessOneFile(write)],
    ['forks', lessOneFile(fork)],
    ['kept', { reads: [{ ...reads[0], found: 'an error' }] }],
    ['audited', without('snapshot.taken')],
    ['audited', without('workspace.restored')],
    ['audited', without('snapshot.deleted')],
    ['audited', without('blob.deleted')],
  ];
}
