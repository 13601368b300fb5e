import type { Identity, Snapshot, WorkspaceList } from '@execfleet/protocol';
import type { ReactNode } from 'react';
import { bytes, count, counted, time, visible } from '../format.ts';
import { withQuery } from '../frame/route.ts';
import { usePolled } from '../gateway/api.ts';
import { LatestJobs } from '../jobs/job-finder.tsx';
import { Facts, Panel } from '../parts/basics.tsx';
import { Empty, Pending, QueryError } from '../parts/states.tsx';
import { WithToken } from '../parts/with-token.tsx';
import { FileBrowser } from './file-browser.tsx';
import { useIsAway, Whereabouts } from './whereabouts.tsx';

interface WorkspacePageProps {
  name: string;
  subject: string;
  query: URLSearchParams;
  me: Identity;
}

export function WorkspacePage({ name, subject, query, me }: WorkspacePageProps): ReactNode {
  const list = usePolled<WorkspaceList>(withQuery('workspaces', { subject }));
  const workspace = list.data?.workspaces.find((each) => each.name === name);
  const isAway = useIsAway(workspace);
  return (
    <>
      <div className="row">
        <h1>
          Workspace <code className="job-id">{visible(name)}</code>
        </h1>
        <span className="quiet clipped">{visible(subject)}</span>
      </div>
      <QueryError queries={[list]} />
      {!list.data && <Pending query={list} />}
      {list.data && !workspace && <Empty title="There is no such workspace">It may have been deleted.</Empty>}
      {workspace && (
        <div className="split">
          <Panel title="Files">
            {workspace.lost || isAway ? (
              <Empty
                title={`They cannot be read while ${isAway ? 'its node has no worker' : 'the workspace is lost'}`}
              />
            ) : (
              <WithToken me={me} subject={subject} needs={['FilesystemRead']} purpose="browse these files">
                {(token) => <FileBrowser workspace={workspace} path={query.get('path') || '.'} token={token} />}
              </WithToken>
            )}
          </Panel>
          <div className="stack">
            <Panel title="About">
              <div className="body">
                <Facts
                  of={{
                    Node: <Whereabouts workspace={workspace} />,
                    Size: workspace.bytes === null ? 'not measured yet' : bytes(workspace.bytes),
                    'Unfinished jobs': count(workspace.jobs),
                    'Last used': time(workspace.usedAt),
                    'Latest snapshot': workspace.snapshot && (
                      <code className="digest clipped">{visible(workspace.snapshot)}</code>
                    ),
                  }}
                />
              </div>
            </Panel>
            <Panel title="Snapshots">
              {workspace.snapshots > 0 ? (
                <Snapshots name={name} subject={subject} />
              ) : (
                <Empty title="None has been asked for" />
              )}
            </Panel>
          </div>
        </div>
      )}
      {list.data && <LatestJobs scope={{ subject, workspace: name }} />}
    </>
  );
}

function Snapshots({ name, subject }: { name: string; subject: string }): ReactNode {
  const query = usePolled<{ snapshots: Snapshot[] }>(withQuery('snapshots', { subject }));
  if (!query.data) return <Pending query={query} />;
  const snapshots = query.data.snapshots.filter(({ workspace }) => workspace === name).reverse();
  return (
    <ul className="body stack unmarked">
      {snapshots.map((snapshot) => (
        <li key={snapshot.id}>
          <code className="digest clipped">{visible(snapshot.id)}</code>
          <span className="quiet">
            {time(snapshot.takenAt)} · {counted(snapshot.entries, 'item')} · {bytes(snapshot.bytes)}
          </span>
        </li>
      ))}
    </ul>
  );
}
