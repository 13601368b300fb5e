// Each listing and each read is a job, which the fleet authorises and audits as it does any other.
import type { BlobUsage, JobInput, Result, WorkspaceOverview } from '@execfleet/protocol';
import { fromBase64 } from '@exodus/bytes/base64.js';
import { useQuery } from '@tanstack/react-query';
import { Fragment, type ReactNode } from 'react';
import { FileTable, type ListedFile, type OpenedFile } from '../files/file-table.tsx';
import { sentence, visible } from '../format.ts';
import { linkWith, withQuery } from '../frame/route.ts';
import { fetchJson, request } from '../gateway/api.ts';
import { runJob } from '../gateway/run-job.ts';
import { Button } from '../parts/buttons.tsx';
import { Empty, Loading } from '../parts/states.tsx';

/** So that an operation which nobody waits for any more does not stay in the workspace's queue. */
const EXPIRES_IN_MS = 60_000;
/** A larger file goes through the blob store, if there is one, and not through Redis. */
const INLINE_BYTES = 4 * 2 ** 20;

interface FileBrowserProps {
  workspace: WorkspaceOverview;
  path: string;
  token: string;
}

export function FileBrowser({ workspace: { name, jobs }, path, token }: FileBrowserProps): ReactNode {
  async function operate(
    job: Pick<JobInput, 'operation' | 'collectTo' | 'limits'>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const result = await runJob({ ...job, workspace: name, expiresInMs: EXPIRES_IN_MS }, token, signal);
    if (result.ok) return result;
    throw new Error('the workspace was busy with other jobs for a minute, or no worker could reach it');
  }

  async function open(file: ListedFile, signal?: AbortSignal): Promise<OpenedFile> {
    const usesBlob = file.bytes > INLINE_BYTES && (await fetchJson<BlobUsage>('blobs', { token, signal })).available;
    const how = usesBlob ? ({ collectTo: 'blobs', limits: { timeoutMs: 'max' } } as const) : {};
    const { id, files } = await operate({ operation: { kind: 'read', path: file.path }, ...how }, signal);
    const [read, { base64 = '', masked = false } = {}] = Object.entries(files)[0] ?? [];
    const response = usesBlob
      ? await request(withQuery(`jobs/${id}/file`, { path: read }), { token, signal })
      : new Response(fromBase64(base64));
    return { response, masked };
  }

  const listing = useQuery({
    queryKey: ['files', token, name, path],
    staleTime: Infinity,
    async queryFn({ signal }): Promise<ListedFile[]> {
      const { entries = [] } = await operate({ operation: { kind: 'list', path } }, signal);
      const named = entries.map((entry) => ({ ...entry, name: entry.path.split('/').at(-1) }));
      return named.sort((one, other) => Number(other.type === 'directory') - Number(one.type === 'directory'));
    },
  });

  function content(): ReactNode {
    if (listing.error) return <Empty title="The directory cannot be listed">{sentence(listing.error.message)}</Empty>;
    if (!listing.data) return jobs > 1 ? <Empty title="Waiting for the workspace’s earlier jobs" /> : <Loading />;
    if (listing.data.length === 0) return <Empty title="The directory is empty" />;
    return (
      <FileTable key={path} files={listing.data} open={open} directoryLink={(inner) => linkWith({ path: inner })} />
    );
  }

  const parts = path === '.' ? [] : path.split('/');
  const crumbs = ['/workspace', ...parts].map((part, depth) => ({
    part,
    href: linkWith({ path: parts.slice(0, depth).join('/') }),
  }));
  return (
    <>
      <div className="row body">
        <nav className="crumbs mono" aria-label="Directory">
          {crumbs.map(({ part, href }, depth) => (
            <Fragment key={href}>
              {depth > 0 && <span className="quiet">/</span>}
              <a className="touch" href={href} aria-current={depth === parts.length ? 'location' : undefined}>
                {visible(part)}
              </a>
            </Fragment>
          ))}
        </nav>
        <Button className="end" isBusy={listing.isFetching} onClick={() => listing.refetch()}>
          Refresh
        </Button>
      </div>
      {content()}
    </>
  );
}
