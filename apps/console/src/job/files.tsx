// What a job brought back: the files that it collected, or the entries that an operation found.
import type { JobHistory, JobStatus } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { FileTable, type ListedFile, type OpenedFile } from '../files/file-table.tsx';
import { bytes, counted } from '../format.ts';
import { withQuery } from '../frame/route.ts';
import { request, usePolled } from '../gateway/api.ts';
import { Facts, Panel, TextBox } from '../parts/basics.tsx';
import { Empty, Pending } from '../parts/states.tsx';

interface FilesProps {
  path: string;
  result: NonNullable<JobHistory['result']>;
}

export function CollectedFiles({ path, result: { files, skippedFiles = {}, stored } }: FilesProps): ReactNode {
  const listed = Object.entries(files).map(([name, file]): ListedFile => ({ ...file, path: name, type: 'file' }));
  const skipped = Object.entries(skippedFiles).map(
    ([name, why]) => `${JSON.stringify(name)}: ${why.replace('_', ' ')}`,
  );
  if (listed.length + skipped.length === 0 && !stored) return null;
  const open = async (file: ListedFile, signal?: AbortSignal): Promise<OpenedFile> => ({
    response: await request(withQuery(`${path}/file`, { path: file.path }), { signal }),
    masked: file.masked,
  });
  return (
    <Panel title={stored ? 'Stored files' : 'Collected files'}>
      {listed.length > 0 && <FileTable files={listed} open={open} />}
      {stored && (
        <div className="body">
          <Facts
            of={{
              'Stored as': <code>{stored.tree}</code>,
              Holds: `${counted(stored.entries, 'item')}, ${bytes(stored.bytes)}`,
            }}
          />
        </div>
      )}
      {skipped.length > 0 && (
        <div className="body stack">
          <p className="warn">These were not collected:</p>
          <TextBox label="Files that were not collected" text={skipped.join('\n')} />
        </div>
      )}
    </Panel>
  );
}

/** A job's history leaves these out, since there may be thousands. */
export function Entries({ path, result: { entryBlobs } }: FilesProps): ReactNode {
  const query = usePolled<JobStatus>(path, () => false);
  function content(): ReactNode {
    if (entryBlobs) return <Empty title="They were stored as blobs">The job’s result names them.</Empty>;
    if (query.data?.state !== 'finished') return <Pending query={query} />;
    const { entries = [] } = query.data.result;
    return entries.length > 0 ? <FileTable files={entries} /> : <Empty title="The directory was empty" />;
  }
  return <Panel title="Entries">{content()}</Panel>;
}
